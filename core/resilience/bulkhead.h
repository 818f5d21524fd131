/* A bound on calls in flight. Not thread-safe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Starts as {0}. */
typedef struct {
    int64_t in_flight;
    int64_t typical_us; /* how long a permit is held: a moving average */
} txbox_bulkhead;

/* A size of 0 is no bound. Shrinking it takes effect as calls end. */
bool txbox_bulkhead_has_room(const txbox_bulkhead *bulkhead, int64_t size);

void txbox_bulkhead_enter(txbox_bulkhead *bulkhead);

/* `held_us` is 0 if the permit went unused. */
void txbox_bulkhead_leave(txbox_bulkhead *bulkhead, int64_t held_us);

/* The expected time between one permit coming free and the next. */
int64_t txbox_bulkhead_spacing_us(const txbox_bulkhead *bulkhead);
