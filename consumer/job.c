#include "consumer/job.h"

#include "core/base/clock.h"
#include "core/base/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <utlist.h>

enum { LOAD_BYTES_MAX = 8 * 1024 * 1024, LOAD_MS = 10000, LOAD_LOCK_TIMEOUT_MS = 2000 };

static void identify(const txbox_consumer *consumer, const txbox_settings *settings,
                     txbox_identity *identity, const txbox_message *msg)
{
    txbox_identity_read(identity, settings, msg);
    if (consumer->identify.call != NULL)
        consumer->identify.call(identity, msg, consumer->identify.user);
}

static txbox_job *job_new(const txbox_consumer *consumer, txbox_message *msg)
{
    txbox_job *job = txbox_alloc(1, sizeof *job);
    job->message = msg;
    job->handler = txbox_consumer_find_handler(consumer, msg);
    job->key_hash = txbox_message_key_hash(msg);
    job->id_hash = txbox_digest(msg->id);
    return job;
}

/* Not a hash of the message: two that look alike are still two. */
static void make_up_id(txbox_identity *identity)
{
    char id[48];
    int size = snprintf(id, sizeof id, "no-id-%" PRIx64 "-%" PRIx64, (uint64_t)txbox_wall_us(),
                        (uint64_t)(txbox_random() * 0x1p48));
    txbox_identity_set(identity, TXBOX_ID, id, (size_t)size);
}

txbox_job *txbox_job_from_delivery(const txbox_consumer *consumer, const txbox_settings *settings,
                                   txbox_identity *identity, const txbox_delivery *delivery)
{
    txbox_message *msg = delivery->message;
    const txbox_message *found = &identity->message;
    identify(consumer, settings, identity, msg);
    txbox_identity_default_to_offset(identity, delivery->partition, delivery->offset);
    bool lacks_id = found->id.data == NULL;
    if (lacks_id)
        make_up_id(identity);
    if (found->id.data != msg->id.data || found->key.data != msg->key.data ||
        found->type.data != msg->type.data) {
        msg = txbox_message_copy(found);
        free(delivery->message);
    }

    txbox_job *job = job_new(consumer, msg);
    job->digest = identity->digest;
    job->lacks_id = lacks_id;
    job->receipt = delivery->receipt;
    return job;
}

static txbox_job *job_from_row(const txbox_consumer *consumer, const txbox_parked *row)
{
    txbox_job *job = job_new(consumer, txbox_message_copy(&row->message));
    job->number = row->number;
    job->attempts = row->attempts;
    job->failing_since_ms = row->age_ms > 0 ? txbox_now_ms() - row->age_ms : 0;
    job->failed_at_us = row->failed_at_us;
    job->reason = txbox_strdup(row->reason != NULL ? row->reason : "");
    job->overridden = row->overridden;
    job->is_in_line = row->is_in_line;
    job->lacks_id = strcmp(job->reason, "no_id") == 0;
    return job;
}

/* The settings may by now say where a replayed message keeps its id. True if they do. */
static bool queue_naming(const txbox_consumer *consumer, txbox_db *db, const txbox_job *job)
{
    txbox_settings settings;
    txbox_settings_resolve(&settings, consumer->options, TXBOX_SCOPE_PROCESS, NULL);
    txbox_identity identity = {0};
    txbox_message unnamed = *job->message;
    unnamed.id = (txbox_bytes){0};
    identify(consumer, &settings, &identity, &unnamed);

    bool is_named = identity.message.id.data != NULL;
    if (is_named)
        txbox_db_queue(db, "SELECT txbox.name_parked($1, $2, $3, $4)", (int64_t)consumer->owner,
                       job->number, txbox_bytes_value(identity.message.id), identity.digest);
    txbox_identity_free(&identity);
    return is_named;
}

txbox_code txbox_jobs_load(const txbox_consumer *consumer, txbox_db *db, txbox_array *numbers,
                           int64_t max_rows, txbox_job **jobs, txbox_error *err)
{
    *jobs = NULL;
    PGresult *rows = NULL;
    txbox_db_queue(db, "BEGIN ISOLATION LEVEL READ COMMITTED");
    /* With a group's deadline, so that another instance ends it if this process freezes. */
    txbox_db_queue(db, "SELECT txbox.begin_group($1, $2)", LOAD_MS, LOAD_LOCK_TIMEOUT_MS);
    /* Nothing is lost if this commit is, so it need not wait for the disk. */
    txbox_db_queue(db, "SET LOCAL synchronous_commit = off");
    txbox_parking_queue_take(db, consumer->owner, numbers, max_rows, LOAD_BYTES_MAX);
    txbox_db_send(db);
    if (txbox_db_finish(db, &rows, err) != TXBOX_OK) {
        txbox_db_rollback(db);
        return err->code;
    }
    for (int i = 0; i < PQntuples(rows); i++) {
        txbox_parked row;
        txbox_parking_read(rows, i, &row);
        txbox_job *job = job_from_row(consumer, &row);
        if (job->lacks_id && queue_naming(consumer, db, job)) {
            txbox_job_free(job); /* read again next time, with its id */
            continue;
        }
        if (*jobs != NULL && (*jobs)->prev->key_hash == job->key_hash)
            (*jobs)->prev->is_last_read = false;
        job->is_last_read = true;
        DL_APPEND(*jobs, job);
    }
    PQclear(rows);
    if (txbox_db_commit(db, err) == TXBOX_OK)
        return TXBOX_OK;
    txbox_jobs_free(*jobs);
    *jobs = NULL;
    return err->code;
}

void txbox_job_free(txbox_job *job)
{
    if (job == NULL)
        return;
    free(job->ruling);
    free(job->reason);
    free(job->message);
    free(job);
}

void txbox_jobs_free(txbox_job *list)
{
    for (txbox_job *next; list != NULL; list = next) {
        next = list->next;
        txbox_job_free(list);
    }
}

size_t txbox_job_lane(const txbox_consumer *consumer, const txbox_job *job)
{
    return job->handler != NULL ? job->handler->index : consumer->handler_count;
}
