#pragma once

#include <pthread.h>
#include <stdbool.h>

/* Starts a named thread that receives no asynchronous signal, so the program's own handling of
 * them is undisturbed. Like running out of memory, failure aborts. */
pthread_t txbox_thread_start(const char *name, void *(*run)(void *), void *argument);

/* The same, for a thread that the caller can do without. False if the system has no room for it. */
bool txbox_thread_try_start(pthread_t *thread, const char *name, void *(*run)(void *),
                            void *argument);
