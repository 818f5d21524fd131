#include "consumer/attempt/suspects.h"

#include "consumer/store/marks.sql.h"
#include "core/base/clock.h"
#include "core/base/memory.h"
#include "core/store/row.h"

#include <stdio.h>

/* One bad message causes up to three deaths. */
enum { CRASH_LOOP_DEATHS = 4, CRASH_LOOP_MS = 5000 };

typedef struct txbox_suspect {
    int64_t id_hash;
    _Atomic txbox_suspicion suspicion;
} suspect;

void txbox_suspects_init(txbox_suspects *suspects, const txbox_consumer *consumer)
{
    *suspects = (txbox_suspects){consumer};
    txbox_marks_init(&suspects->marks, consumer->owner);
    pthread_rwlockattr_t fair;
    pthread_rwlockattr_init(&fair);
    pthread_rwlockattr_setkind_np(&fair, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(&suspects->program, &fair);
    pthread_rwlockattr_destroy(&fair);
}

txbox_code txbox_suspects_load(txbox_suspects *suspects, txbox_db *db, txbox_error *err)
{
    PGresult *rows = NULL;
    suspects->marks.owner = suspects->consumer->owner;
    txbox_db_queue(db, sql_forget_old_marks);
    if (txbox_db_query(db, &rows, err, sql_load_suspects, suspects->marks.owner) != TXBOX_OK)
        return err->code;
    suspects->count = (size_t)PQntuples(rows);
    suspects->list = txbox_alloc(suspects->count + 1, sizeof(suspect));
    for (int row = 0; row < PQntuples(rows); row++) {
        suspects->list[row].id_hash = txbox_row_int(rows, row, 0);
        suspects->list[row].suspicion =
            txbox_row_bool(rows, row, 1) ? TXBOX_SUSPECTED_STRONGLY : TXBOX_SUSPECTED;
        suspects->follows_crashes = txbox_row_int(rows, row, 2) >= CRASH_LOOP_DEATHS;
    }
    PQclear(rows);
    return TXBOX_OK;
}

void txbox_suspects_destroy(txbox_suspects *suspects)
{
    txbox_marks_destroy(&suspects->marks);
    pthread_rwlock_destroy(&suspects->program);
    free(suspects->list);
}

static int compare_suspects(const void *a, const void *b)
{
    int64_t left = ((const suspect *)a)->id_hash, right = ((const suspect *)b)->id_hash;
    return (left > right) - (left < right);
}

static suspect *find(const txbox_suspects *suspects, int64_t id_hash)
{
    if (suspects->count == 0)
        return NULL;
    return bsearch(&(suspect){id_hash}, suspects->list, suspects->count, sizeof(suspect),
                   compare_suspects);
}

txbox_suspicion txbox_suspicion_of(const txbox_suspects *suspects, int64_t id_hash)
{
    const suspect *found = find(suspects, id_hash);
    return found != NULL ? found->suspicion : TXBOX_UNSUSPECTED;
}

void txbox_suspects_examine(const txbox_suspects *suspects, txbox_job *jobs)
{
    for (txbox_job *job = jobs; job != NULL; job = job->next) {
        job->suspicion = txbox_job_was_parked_for(job, TXBOX_REASON_SUSPECT)
                             ? TXBOX_SUSPECTED_STRONGLY
                             : txbox_suspicion_of(suspects, job->id_hash);
        if (job->suspicion == TXBOX_SUSPECTED || txbox_job_is_on_trial(job))
            job->group_max = 1;
    }
}

bool txbox_suspects_in_crash_loop(const txbox_suspects *suspects)
{
    int64_t first_run_ms = suspects->first_run_ms;
    return suspects->follows_crashes &&
           (first_run_ms == 0 || txbox_now_ms() - first_run_ms < CRASH_LOOP_MS);
}

void txbox_suspects_note_run(txbox_suspects *suspects)
{
    if (suspects->first_run_ms == 0)
        suspects->first_run_ms = txbox_now_ms();
}

void txbox_suspects_enter(txbox_suspects *suspects, bool is_trial)
{
    if (is_trial)
        pthread_rwlock_wrlock(&suspects->program);
    else
        pthread_rwlock_rdlock(&suspects->program);
}

void txbox_suspects_leave(txbox_suspects *suspects)
{
    pthread_rwlock_unlock(&suspects->program);
}

void txbox_suspects_record_death(txbox_suspects *suspects, txbox_db *db, int64_t id_hash,
                                 const char *cause)
{
    txbox_marks *marks = &suspects->marks;
    int64_t number = ++marks->last_number;
    txbox_db_query(db, NULL, &(txbox_error){0}, sql_record_death, marks->process, number,
                   marks->owner, cause, id_hash);
}

txbox_code txbox_suspects_try(txbox_suspects *suspects, int64_t id_hash, txbox_death *death,
                              txbox_error *err)
{
    txbox_marks *marks = &suspects->marks;
    int64_t number = ++marks->last_number;
    PGresult *rows = NULL;
    if (txbox_pool_query(suspects->consumer->pool, &rows, err, sql_try_suspect, marks->owner,
                         marks->process, number, id_hash) != TXBOX_OK)
        return err->code;
    const char *cause = txbox_row_text(rows, 0, 1);
    death->has_happened = txbox_row_bool(rows, 0, 0);
    snprintf(death->cause, sizeof death->cause, "%s", cause != NULL ? cause : "");
    PQclear(rows);
    return TXBOX_OK;
}

void txbox_suspects_forget(txbox_suspects *suspects, int64_t id_hash)
{
    suspect *found = find(suspects, id_hash);
    if (found != NULL)
        found->suspicion = TXBOX_UNSUSPECTED;
    txbox_pool_query(suspects->consumer->pool, NULL, &(txbox_error){0},
                     "SELECT txbox.forget_suspect($1, $2)", suspects->marks.owner, id_hash);
}
