#include "core/base/clock.h"

#include <stdlib.h>
#include <unistd.h>

static int64_t read_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t txbox_now_us(void)
{
    return read_us(CLOCK_MONOTONIC);
}

int64_t txbox_now_ms(void)
{
    return txbox_now_us() / 1000;
}

int64_t txbox_wall_us(void)
{
    return read_us(CLOCK_REALTIME);
}

struct timespec txbox_timespec(int64_t wait_us)
{
    return wait_us > 0 ? (struct timespec){wait_us / 1000000, wait_us % 1000000 * 1000}
                       : (struct timespec){0};
}

double txbox_random(void)
{
    static _Thread_local unsigned short state[3];
    if ((state[0] | state[1] | state[2]) == 0 && getentropy(state, sizeof state) != 0)
        abort();
    return erand48(state);
}
