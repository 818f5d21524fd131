#include "core/base/thread.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

bool txbox_thread_try_start(pthread_t *thread, const char *name, void *(*run)(void *),
                            void *argument)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);

    pthread_sigmask(SIG_SETMASK, &blocked, &before); /* a thread inherits its creator's mask */
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure != 0)
        return false;

    char short_name[16]; /* Linux's limit */
    snprintf(short_name, sizeof short_name, "%s", name);
    pthread_setname_np(*thread, short_name);
    return true;
}

pthread_t txbox_thread_start(const char *name, void *(*run)(void *), void *argument)
{
    pthread_t thread;
    if (!txbox_thread_try_start(&thread, name, run, argument))
        abort();
    return thread;
}
