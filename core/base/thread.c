#include "core/base/thread.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

pthread_t txbox_thread_start(const char *name, void *(*run)(void *), void *argument)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);

    pthread_t thread;
    pthread_sigmask(SIG_SETMASK, &blocked, &before); /* a thread inherits its creator's mask */
    if (pthread_create(&thread, NULL, run, argument) != 0)
        abort();
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    char short_name[16]; /* Linux's limit */
    snprintf(short_name, sizeof short_name, "%s", name);
    pthread_setname_np(thread, short_name);
    return thread;
}
