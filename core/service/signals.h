#pragma once

/* For a main function: the first SIGTERM or SIGINT calls `stop`, which must be safe in a signal
 * handler, and a second ends the process at once. SIGPIPE is ignored. A NULL `stop` puts the
 * default handling of SIGTERM and SIGINT back. */
void txbox_signals_on_stop(void (*stop)(void *user), void *user);
