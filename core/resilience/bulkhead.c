#include "core/resilience/bulkhead.h"

#include <assert.h>
#include <sys/param.h>

enum { FIRST_GUESS_US = 50000, SMOOTHING = 4 };

bool txbox_bulkhead_has_room(const txbox_bulkhead *bulkhead, int64_t size)
{
    return size == 0 || bulkhead->in_flight < size;
}

void txbox_bulkhead_enter(txbox_bulkhead *bulkhead)
{
    bulkhead->in_flight++;
}

void txbox_bulkhead_leave(txbox_bulkhead *bulkhead, int64_t held_us)
{
    assert(bulkhead->in_flight > 0);
    bulkhead->in_flight--;
    if (held_us > 0)
        bulkhead->typical_us +=
            (held_us - bulkhead->typical_us) / (bulkhead->typical_us > 0 ? SMOOTHING : 1);
}

int64_t txbox_bulkhead_spacing_us(const txbox_bulkhead *bulkhead)
{
    int64_t held_us = bulkhead->typical_us > 0 ? bulkhead->typical_us : FIRST_GUESS_US;
    return held_us / MAX(bulkhead->in_flight, 1) + 1;
}
