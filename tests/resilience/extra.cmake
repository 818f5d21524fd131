target_link_options(resilience_caller_program PRIVATE LINKER:--wrap=pthread_create)
