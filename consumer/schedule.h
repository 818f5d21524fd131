/* Which jobs run next. It has no lock, thread or clock of its own.
 *
 * The jobs of one key stand in a line, parked ones first, and only one worker has a line at a time.
 * A line that nobody has waits in the lane of its first job's handler. Each lane may keep so many
 * workers busy and no more, so a slow handler takes none from another. One more lane, the last, is
 * for jobs that run no handler.
 *
 * A line whose head was parked for a short while rests: its fresh jobs wait here for the retry,
 * unclaimed and unacked. That only saves work. If the line is woken early, they are parked.
 */
#pragma once

#include "consumer/batch.h"

enum { TXBOX_BATCH_MAX = 4096 };

typedef struct txbox_schedule txbox_schedule;

typedef struct {
    size_t jobs;
    size_t bytes;
} txbox_load;

txbox_schedule *txbox_schedule_new(const txbox_consumer *consumer);
void txbox_schedule_free(txbox_schedule *schedule);
void txbox_schedule_limit(txbox_schedule *schedule, size_t index, size_t workers, size_t group_max);

/* These take over a list. Parked jobs are dropped if their line already has some. */
void txbox_schedule_add_fresh(txbox_schedule *schedule, txbox_job *jobs, int64_t now_ms);
void txbox_schedule_add_parked(txbox_schedule *schedule, txbox_job *jobs);

/* Whether the line of this parked row has been read already. */
bool txbox_schedule_has_parked(const txbox_schedule *schedule, int64_t key_hash, int64_t number);

bool txbox_schedule_has_work(const txbox_schedule *schedule, int64_t now_ms);

/* `batch->jobs` has room for TXBOX_BATCH_MAX. False if nothing can run now. */
bool txbox_schedule_take(txbox_schedule *schedule, txbox_batch *batch, int64_t now_ms);

/* Takes a batch back, with the parked jobs that come next in its lines. Appends the settled fresh
 * jobs to the list `finished`. */
void txbox_schedule_finish(txbox_schedule *schedule, const txbox_batch *batch, txbox_job *sequel,
                           txbox_job **finished, int64_t now_ms);

/* Forgets the fresh jobs, which the broker will deliver again; those that are running, unless they
 * settle. Returns the epoch of the jobs that are added from now on. */
int64_t txbox_schedule_forget_fresh(txbox_schedule *schedule);

/* Has the fresh jobs of each line parked, if its first arrived before the given time.
 * True if there was such a line. */
bool txbox_schedule_spill(txbox_schedule *schedule, int64_t arrived_before_ms);

/* Wakes each line whose retry was expected before the given time: another instance may have it. */
void txbox_schedule_wake(txbox_schedule *schedule, int64_t expected_before_ms);

/* True if some handler could take on a key that is not here yet. */
bool txbox_schedule_has_idle_lane(const txbox_schedule *schedule);

txbox_load txbox_schedule_fresh_load(const txbox_schedule *schedule);
txbox_load txbox_schedule_parked_load(const txbox_schedule *schedule, size_t index);
size_t txbox_schedule_busy_workers(const txbox_schedule *schedule, size_t index);
