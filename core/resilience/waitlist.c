#include "core/resilience/waitlist.h"

#include <sys/param.h>

int64_t txbox_waitlist_join(txbox_waitlist *list, int64_t least_us, int64_t spacing_us,
                            int64_t now_us, double chance)
{
    int64_t wait_us = MAX(least_us, 1);
    if (!txbox_waitlist_is_empty(list, now_us))
        wait_us = MAX(wait_us, list->last_turn_us - now_us + spacing_us);
    if (wait_us > TXBOX_WAITLIST_MAX_US)
        return (int64_t)(TXBOX_WAITLIST_MAX_US * (1 - chance / 2));
    list->last_turn_us = now_us + wait_us;
    return wait_us;
}
