#include "core/service/signals.h"

#include <errno.h>
#include <signal.h>
#include <stddef.h>

static void (*volatile stop_function)(void *);
static void *volatile stop_user;

static void handle_with(void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
}

static void on_signal(int number)
{
    (void)number;
    int interrupted_errno = errno;
    handle_with(SIG_DFL);
    stop_function(stop_user);
    errno = interrupted_errno;
}

void txbox_signals_on_stop(void (*stop)(void *user), void *user)
{
    handle_with(SIG_DFL);
    stop_function = stop;
    stop_user = user;
    if (stop != NULL)
        handle_with(on_signal);
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
}
