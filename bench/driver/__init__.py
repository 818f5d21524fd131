"""The driver behind ./dev bench."""
