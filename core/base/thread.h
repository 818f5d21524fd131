#pragma once

#include <pthread.h>

/* Starts a named thread that receives no asynchronous signal, so the program's own handling of
 * them is undisturbed. Like running out of memory, failure aborts. */
pthread_t txbox_thread_start(const char *name, void *(*run)(void *), void *argument);
