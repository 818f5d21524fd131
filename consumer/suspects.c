#include "consumer/suspects.h"

#include "consumer/ruling.h"
#include "consumer/session.h"
#include "consumer/suspects.sql.h"
#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/base/memory.h"
#include "core/store/row.h"
#include "core/store/trip.h"

#include <pthread.h>
#include <stdio.h>

/* A process is young until it has passed both. */
enum { YOUTH_MS = 5 * 60 * 1000, YOUTH_GROUPS = 10000 };

/* Each session has a range of mark numbers. Trials and accusations count down from zero. */
static const int64_t NUMBERS_PER_SESSION = 1LL << 40;

typedef struct {
    int64_t id_hash;
    txbox_suspicion suspicion;
} suspect;

struct txbox_suspects {
    int64_t owner;
    int64_t process;
    int64_t started_ms;
    _Atomic int64_t groups, sessions, last_special_number;

    suspect *list; /* sorted */
    size_t count;
    bool expects_trial;
    pthread_rwlock_t floor;
};

static void read_suspects(txbox_suspects *suspects, const PGresult *rows)
{
    suspects->count = (size_t)PQntuples(rows);
    suspects->list = txbox_alloc(suspects->count + 1, sizeof(suspect));
    for (int row = 0; row < PQntuples(rows); row++) {
        bool is_strong = txbox_row_bool(rows, row, 1);
        suspects->list[row] = (suspect){txbox_row_int(rows, row, 0),
                                        is_strong ? TXBOX_SUSPECTED_STRONGLY : TXBOX_SUSPECTED};
        suspects->expects_trial |= is_strong;
    }
}

txbox_code txbox_suspects_load(txbox_suspects **suspects, const txbox_consumer *consumer,
                               txbox_db *db, txbox_error *err)
{
    PGresult *rows = NULL;
    txbox_db_queue(db, sql_forget_old_marks);
    if (txbox_db_query(db, &rows, err, sql_load_suspects, (int64_t)consumer->owner) != TXBOX_OK)
        return err->code;

    txbox_suspects *loaded = *suspects = txbox_alloc(1, sizeof *loaded);
    loaded->owner = consumer->owner;
    loaded->process = (int64_t)(txbox_random() * 0x1p52) ^ txbox_wall_us();
    loaded->started_ms = txbox_now_ms();
    read_suspects(loaded, rows);
    PQclear(rows);

    pthread_rwlockattr_t fair;
    pthread_rwlockattr_init(&fair);
    pthread_rwlockattr_setkind_np(&fair, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(&loaded->floor, &fair);
    pthread_rwlockattr_destroy(&fair);
    return TXBOX_OK;
}

void txbox_suspects_free(txbox_suspects *suspects)
{
    if (suspects == NULL)
        return;
    pthread_rwlock_destroy(&suspects->floor);
    free(suspects->list);
    free(suspects);
}

txbox_code txbox_suspects_accuse(txbox_suspects *suspects, txbox_db *db, int64_t id_hash,
                                 const char *cause, txbox_error *err)
{
    int64_t number = --suspects->last_special_number;
    return txbox_db_query(db, NULL, err, sql_accuse, suspects->process, number, suspects->owner,
                          cause, id_hash);
}

txbox_marks txbox_marks_new(txbox_suspects *suspects)
{
    int64_t first = suspects->sessions++ * NUMBERS_PER_SESSION;
    return (txbox_marks){suspects, first, first};
}

static int compare_suspects(const void *a, const void *b)
{
    int64_t left = ((const suspect *)a)->id_hash, right = ((const suspect *)b)->id_hash;
    return (left > right) - (left < right);
}

txbox_suspicion txbox_suspicion_of(const txbox_suspects *suspects, int64_t id_hash)
{
    if (suspects == NULL)
        return TXBOX_UNSUSPECTED;
    const suspect *found = bsearch(&(suspect){id_hash}, suspects->list, suspects->count,
                                   sizeof *found, compare_suspects);
    return found != NULL ? found->suspicion : TXBOX_UNSUSPECTED;
}

txbox_suspicion txbox_marks_suspicion(const txbox_marks *marks, const txbox_job *job)
{
    return txbox_suspicion_of(marks->suspects, job->id_hash);
}

void txbox_suspects_enter(txbox_suspects *suspects, txbox_suspicion suspicion)
{
    if (suspects == NULL || !suspects->expects_trial)
        return;
    if (suspicion == TXBOX_SUSPECTED_STRONGLY)
        pthread_rwlock_wrlock(&suspects->floor);
    else
        pthread_rwlock_rdlock(&suspects->floor);
}

void txbox_suspects_leave(txbox_suspects *suspects)
{
    if (suspects != NULL && suspects->expects_trial)
        pthread_rwlock_unlock(&suspects->floor);
}

void txbox_marks_enter(const txbox_marks *marks, const txbox_job *first)
{
    txbox_suspects_enter(marks->suspects, txbox_marks_suspicion(marks, first));
}

void txbox_marks_leave(const txbox_marks *marks)
{
    txbox_suspects_leave(marks->suspects);
}

bool txbox_suspects_want_marks(txbox_suspects *suspects)
{
    return suspects->groups++ < YOUTH_GROUPS || txbox_now_ms() - suspects->started_ms < YOUTH_MS;
}

txbox_code txbox_marks_mark(txbox_marks *marks, txbox_db *db, txbox_array *id_hashes,
                            txbox_error *err)
{
    int64_t number = marks->next++;
    return txbox_trip_query(db, NULL, err, sql_mark, marks->suspects->process, marks->oldest,
                            number, marks->suspects->owner, txbox_array_value(id_hashes));
}

void txbox_marks_queue_mark(txbox_marks *marks, txbox_pipeline *pipeline, txbox_job *const *jobs,
                            size_t count)
{
    txbox_suspects *suspects = marks->suspects;
    if (suspects == NULL || !txbox_suspects_want_marks(suspects))
        return;
    txbox_array hashes = {0};
    for (size_t i = 0; i < count; i++)
        txbox_array_add_bigint(&hashes, jobs[i]->id_hash);
    int64_t number = marks->next++;

    txbox_pipeline_queue(pipeline, TXBOX_BY_TXBOX, "BEGIN ISOLATION LEVEL READ COMMITTED");
    txbox_pipeline_queue(pipeline, TXBOX_BY_TXBOX, sql_mark, suspects->process, marks->oldest,
                         number, suspects->owner, txbox_array_value(&hashes));
    txbox_pipeline_queue(pipeline, TXBOX_BY_TXBOX, "COMMIT");
    txbox_array_free(&hashes);
}

void txbox_marks_queue_unmark(const txbox_marks *marks, txbox_pipeline *pipeline)
{
    if (marks->oldest < marks->next)
        txbox_pipeline_queue(pipeline, TXBOX_BY_TXBOX, sql_unmark, marks->suspects->process,
                             marks->oldest, marks->next);
}

void txbox_suspects_forget(const txbox_suspects *suspects, txbox_db *db, int64_t id_hash)
{
    txbox_error ignored;
    txbox_trip_query(db, NULL, &ignored, "SELECT txbox.forget_suspect($1, $2)", suspects->owner,
                     id_hash);
}

void txbox_marks_settle(txbox_marks *marks, txbox_db *db, txbox_job *const *jobs, size_t count)
{
    marks->oldest = marks->next;
    for (size_t i = 0; i < count; i++) {
        bool is_unproven = jobs[i]->fate == TXBOX_FATE_WAITING ||
                           jobs[i]->fate == TXBOX_FATE_STALE ||
                           jobs[i]->fate == TXBOX_FATE_PUT_BACK;
        if (!is_unproven && txbox_marks_suspicion(marks, jobs[i]) != TXBOX_UNSUSPECTED)
            txbox_suspects_forget(marks->suspects, db, jobs[i]->id_hash);
    }
}

void txbox_marks_clear(txbox_marks *marks, txbox_db *db)
{
    if (marks->oldest == marks->next)
        return;
    txbox_error ignored;
    if (txbox_db_query(db, NULL, &ignored, sql_unmark, marks->suspects->process, marks->oldest,
                       marks->next) == TXBOX_OK)
        marks->oldest = marks->next;
}

txbox_code txbox_suspects_try(txbox_suspects *suspects, txbox_db *db, int64_t id_hash,
                              txbox_death *death, txbox_error *err)
{
    int64_t number = --suspects->last_special_number;
    PGresult *rows = NULL;
    if (txbox_trip_query(db, &rows, err,
                         "SELECT is_guilty, known_cause FROM txbox.try_suspect($1, $2, $3, $4)",
                         suspects->owner, suspects->process, number, id_hash) != TXBOX_OK)
        return err->code;
    const char *cause = txbox_row_text(rows, 0, 1);
    death->has_happened = txbox_row_bool(rows, 0, 0);
    snprintf(death->cause, sizeof death->cause, "%s", cause != NULL ? cause : "");
    PQclear(rows);
    return TXBOX_OK;
}

/* The mark goes through the second connection, so that the claim is held all along: whoever gets
 * the claim next knows that a trial still on record ended badly. */
txbox_code txbox_trial_begin(txbox_session *session, txbox_job *job, const txbox_settings *settings,
                             txbox_error *err)
{
    txbox_death death = {0};
    txbox_db *db = txbox_session_side_db(session, err);
    if (db == NULL ||
        txbox_suspects_try(session->marks.suspects, db, job->id_hash, &death, err) != TXBOX_OK)
        return err->code;

    txbox_log_context context = {.consumer = session->consumer->name, .message = job->message};
    if (death.has_happened)
        txbox_job_convict(job, settings, &death);
    else
        txbox_log(TXBOX_LOG_WARN, "message.suspect", &context,
                  "it was running when a process died, so it now runs by itself");
    return TXBOX_OK;
}

void txbox_trial_end(txbox_session *session, const txbox_job *job)
{
    txbox_error ignored;
    txbox_db *db = txbox_session_side_db(session, &ignored);
    if (db != NULL)
        txbox_suspects_forget(session->marks.suspects, db, job->id_hash);
}
