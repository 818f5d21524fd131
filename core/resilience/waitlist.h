/* Gives each message that is turned away a different time to come back. If all were told the
 * earliest time, N of them would be parked N * N / 2 times. Not thread-safe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* No wait is longer, so a limit that is raised at run time is soon felt. */
enum { TXBOX_WAITLIST_MAX_US = 60 * 1000 * 1000 };

/* Starts as {0}. */
typedef struct {
    int64_t last_turn_us;
} txbox_waitlist;

static inline bool txbox_waitlist_is_empty(const txbox_waitlist *list, int64_t now_us)
{
    return list->last_turn_us <= now_us;
}

/* The wait for a turn: at least `least_us`, and `spacing_us` after the last. One that would be too
 * long gets no turn, and is spread by `chance`, in [0, 1). */
int64_t txbox_waitlist_join(txbox_waitlist *list, int64_t least_us, int64_t spacing_us,
                            int64_t now_us, double chance);
