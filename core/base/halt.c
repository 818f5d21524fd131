#include "core/base/halt.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

/* Leaves a program's own crash reporter the time to finish. */
enum { LONGEST_HALT_S = 30 };

static atomic_bool is_halting;
static _Thread_local bool is_exempt;

void txbox_halt_all(void)
{
    is_halting = true;
}

bool txbox_is_halting(void)
{
    return is_halting;
}

void txbox_halt_exempt_this_thread(void)
{
    is_exempt = true;
}

bool txbox_must_halt(void)
{
    return is_halting && !is_exempt;
}

void txbox_halt(void)
{
    for (int waited_s = 0; waited_s < LONGEST_HALT_S; waited_s++)
        sleep(1);
    _exit(EXIT_FAILURE);
}

void txbox_halt_point(void)
{
    if (txbox_must_halt())
        txbox_halt();
}
