/* The worker threads, and the schedule that they share. A thread starts when there is work that
 * none is free for, so their number follows what really runs at once. All calls are thread-safe. */
#pragma once

#include "consumer/schedule.h"

typedef struct txbox_workers txbox_workers;

/* `parking_changed` is woken when a parked row may have come due. It starts paused. */
txbox_workers *txbox_workers_new(txbox_consumer *consumer, txbox_suspects *suspects,
                                 txbox_watchdog *watchdog, const txbox_waker *parking_changed);

/* Waits for the batches that are running. */
void txbox_workers_free(txbox_workers *pool);

/* Lends the schedule. Giving it back sets workers going on whatever is ready. */
txbox_schedule *txbox_workers_lock(txbox_workers *pool);
void txbox_workers_unlock(txbox_workers *pool);

/* While paused, no batch starts. */
void txbox_workers_set_paused(txbox_workers *pool, bool is_paused);
bool txbox_workers_is_paused(const txbox_workers *pool);
bool txbox_workers_is_idle(const txbox_workers *pool);

/* The fresh jobs that have been committed since the last call, as a list. The consumer's waker is
 * woken when there are some. */
txbox_job *txbox_workers_collect(txbox_workers *pool);

/* False if the last thing that a worker did was to fail, and `err` says why. */
bool txbox_workers_is_well(txbox_workers *pool, txbox_error *err);

/* How many more parked jobs may be read for a lane. */
size_t txbox_workers_parked_room(txbox_workers *pool, size_t lane);
