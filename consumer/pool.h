/* The worker threads, and the schedule that they share. A thread starts when there is work that
 * none is free for, so their number follows what really runs at once. All calls are thread-safe. */
#pragma once

#include "consumer/schedule.h"

typedef struct txbox_pool txbox_pool;

/* `parking_changed` is woken when a parked row may have come due. It starts paused. */
txbox_pool *txbox_pool_new(txbox_consumer *consumer, txbox_suspects *suspects,
                           txbox_watchdog *watchdog, const txbox_waker *parking_changed);

/* Waits for the batches that are running. */
void txbox_pool_free(txbox_pool *pool);

/* Lends the schedule. Giving it back sets workers going on whatever is ready. */
txbox_schedule *txbox_pool_lock(txbox_pool *pool);
void txbox_pool_unlock(txbox_pool *pool);

/* While paused, no batch starts. */
void txbox_pool_set_paused(txbox_pool *pool, bool is_paused);
bool txbox_pool_is_paused(const txbox_pool *pool);
bool txbox_pool_is_idle(const txbox_pool *pool);

/* The fresh jobs that have been committed since the last call, as a list. The consumer's waker is
 * woken when there are some. */
txbox_job *txbox_pool_collect(txbox_pool *pool);

/* False if the last thing that a worker did was to fail, and `err` says why. */
bool txbox_pool_is_well(txbox_pool *pool, txbox_error *err);

/* How many more parked jobs may be read for a lane. */
size_t txbox_pool_parked_room(txbox_pool *pool, size_t lane);
