/* Finding the message that kills its process.
 *
 * A crash loop is made of young processes, so only a young one pays: before each group it commits a
 * mark that names the group's messages, and the group's commit deletes it. The next process reads
 * the marks that remain.
 *
 *   one mark                the message gets a transaction to itself
 *   two, or a known cause   it is put on trial: marked, and the only thing running in the process
 *   a death on trial        it becomes a dead letter
 *
 * So a neighbour is cleared as soon as it runs, and one or two kills blame nobody.
 */
#pragma once

#include "consumer/job.h"
#include "core/store/pipeline.h"

/* One process's knowledge. Safe to share between threads. */
typedef struct txbox_suspects txbox_suspects;

typedef enum { TXBOX_UNSUSPECTED, TXBOX_SUSPECTED, TXBOX_SUSPECTED_STRONGLY } txbox_suspicion;

txbox_code txbox_suspects_load(txbox_suspects **suspects, const txbox_consumer *consumer,
                               txbox_db *db, txbox_error *err);
void txbox_suspects_free(txbox_suspects *suspects);

/* The last words of a dying process. */
txbox_code txbox_suspects_accuse(txbox_suspects *suspects, txbox_db *db, int64_t id_hash,
                                 const char *cause, txbox_error *err);

txbox_suspicion txbox_suspicion_of(const txbox_suspects *suspects, int64_t id_hash);

/* True while the process is young. Each call counts as a group. */
bool txbox_suspects_want_marks(txbox_suspects *suspects);

/* Around whatever runs the program's code. A trial waits for the others, and keeps them out. */
void txbox_suspects_enter(txbox_suspects *suspects, txbox_suspicion suspicion);
void txbox_suspects_leave(txbox_suspects *suspects);

/* Records a strong suspect's trial, unless `death` says that an earlier one ended badly. */
txbox_code txbox_suspects_try(txbox_suspects *suspects, txbox_db *db, int64_t id_hash,
                              txbox_death *death, txbox_error *err);

/* A failure leaves only a suspicion, which the message's next run clears. */
void txbox_suspects_forget(const txbox_suspects *suspects, txbox_db *db, int64_t id_hash);

/* One session's marks. As {0}, every call does nothing. */
typedef struct {
    txbox_suspects *suspects;
    int64_t oldest, next; /* the numbers that may be in the table */
} txbox_marks;

txbox_marks txbox_marks_new(txbox_suspects *suspects);
txbox_suspicion txbox_marks_suspicion(const txbox_marks *marks, const txbox_job *job);

/* txbox_suspects_enter() and txbox_suspects_leave(), around each group. */
void txbox_marks_enter(const txbox_marks *marks, const txbox_job *first);
void txbox_marks_leave(const txbox_marks *marks);

/* Before BEGIN, before COMMIT, and after it. */
void txbox_marks_queue_mark(txbox_marks *marks, txbox_pipeline *pipeline, txbox_job *const *jobs,
                            size_t count);
void txbox_marks_queue_unmark(const txbox_marks *marks, txbox_pipeline *pipeline);
void txbox_marks_settle(txbox_marks *marks, txbox_db *db, txbox_job *const *jobs, size_t count);

/* Commits a mark, for what runs outside a group. */
txbox_code txbox_marks_mark(txbox_marks *marks, txbox_db *db, txbox_array *id_hashes,
                            txbox_error *err);

/* Deletes that, or what a rollback has left, if it can. */
void txbox_marks_clear(txbox_marks *marks, txbox_db *db);

/* Around a strong suspect's handler, while its claim is held. One that has already died on trial
 * gets a ruling instead, and has no trial to end. */
struct txbox_session;
txbox_code txbox_trial_begin(struct txbox_session *session, txbox_job *job,
                             const txbox_settings *settings, txbox_error *err);
void txbox_trial_end(struct txbox_session *session, const txbox_job *job);
