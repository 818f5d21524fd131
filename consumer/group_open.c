/* A group's first round trip: finding out which messages are this transaction's to run. */
#include "consumer/group.h"

#include "core/base/clock.h"
#include "core/base/memory.h"
#include "core/store/row.h"
#include "core/store/schema.h"

/* Beyond its budget and one attempt, before another instance may end a group's backend. */
enum { SLACK_MS = 3000 };

typedef struct {
    txbox_array topics, ids, digests, keys;
    txbox_array numbers, failed_ats;
    PGresult *begun, *repeats, *held, *next_up, *with_calls, *predating;
} opening;

static bool has_one_topic(const txbox_group *group)
{
    txbox_bytes topic = group->jobs[0]->message->topic;
    size_t same = 1;
    while (same < group->count && txbox_bytes_equal(group->jobs[same]->message->topic, topic))
        same++;
    return same == group->count;
}

static void list_jobs(const txbox_group *group, opening *o)
{
    int64_t last_key = 0;
    bool shares_topic = has_one_topic(group);
    for (size_t i = 0; i < group->count; i++) {
        txbox_job *job = group->jobs[i];
        if (job->conflicts)
            txbox_job_drop_ruling(job);
        job->conflicts = job->has_calls = job->predates_upgrade = false;
        job->fate = job->number != 0 ? TXBOX_FATE_STALE : TXBOX_FATE_OPEN;
        if (job->number != 0) {
            txbox_array_add_bigint(&o->numbers, job->number);
            txbox_array_add_bigint(&o->failed_ats, job->failed_at_us);
            continue;
        }
        if (!shares_topic || o->topics.count == 0)
            txbox_array_add_bytea(&o->topics, job->message->topic);
        txbox_array_add_bytea(&o->ids, job->message->id);
        txbox_array_add_bigint(&o->digests, job->digest);
        if (job->key_hash != 0 && job->key_hash != last_key)
            txbox_array_add_bigint(&o->keys, last_key = job->key_hash);
    }
}

/* The claims come before the keys: see schema/code/claims.sql. */
static void queue_locks(const txbox_group *group, opening *o)
{
    txbox_pipeline *pipeline = group->session->pipeline;
    int64_t owner = group->session->consumer->owner;
    if (o->ids.count > 0) {
        txbox_pipeline_queue(pipeline, TXBOX_BY_TXBOX,
                             "SELECT n, is_conflict "
                             "FROM txbox.claim_ids($1, $2::bytea[], $3::bytea[], $4::bigint[], $5)",
                             owner, txbox_array_value(&o->topics), txbox_array_value(&o->ids),
                             txbox_array_value(&o->digests), group->session->expects_repeats);
        txbox_pipeline_keep(pipeline, &o->repeats);
    }
    if (o->keys.count > 0) {
        txbox_pipeline_queue(pipeline, TXBOX_BY_TXBOX, "SELECT txbox.lock_keys($1, $2::bigint[])",
                             owner, txbox_array_value(&o->keys));
        txbox_pipeline_keep(pipeline, &o->held);
    }
    if (o->numbers.count > 0) {
        txbox_pipeline_queue(pipeline, TXBOX_BY_TXBOX,
                             "SELECT txbox.lock_next_parked($1, $2::bigint[], $3::bigint[])", owner,
                             txbox_array_value(&o->numbers), txbox_array_value(&o->failed_ats));
        txbox_pipeline_keep(pipeline, &o->next_up);
    }
}

/* After the locks, which an earlier attempt held for as long as it could begin a call. */
static void queue_call_checks(const txbox_group *group, opening *o)
{
    txbox_pipeline *pipeline = group->session->pipeline;
    const txbox_consumer *consumer = group->session->consumer;
    txbox_array topics = {0}, ids = {0}, numbers = {0}, times = {0}, origins = {0};
    for (size_t i = 0; i < group->count; i++) {
        const txbox_job *job = group->jobs[i];
        txbox_array_add_bytea(&topics, job->message->topic);
        txbox_array_add_bytea(&ids, job->message->id);
        txbox_array_add_bigint(&numbers, job->number);
        txbox_array_add_bigint(&times, job->message->published_at_us);
        txbox_array_add_bigint(&origins, job->origin);
    }
    if (consumer->records_calls) {
        txbox_pipeline_queue(
            pipeline, TXBOX_BY_TXBOX, "SELECT txbox.ids_with_calls($1, $2::bytea[], $3::bytea[])",
            (int64_t)consumer->owner, txbox_array_value(&topics), txbox_array_value(&ids));
        txbox_pipeline_keep(pipeline, &o->with_calls);
    }
    if (consumer->has_legacy_keys) {
        txbox_pipeline_queue(
            pipeline, TXBOX_BY_TXBOX,
            "SELECT n FROM unnest($2::bytea[], $3::bytea[], $4::bigint[], $5::bigint[], "
            "$6::bigint[]) "
            "WITH ORDINALITY message (topic, id, number, published_us, origin, n) "
            "WHERE txbox.predates_upgrade($1, topic, id, number, published_us, origin)",
            (int64_t)consumer->owner, txbox_array_value(&topics), txbox_array_value(&ids),
            txbox_array_value(&numbers), txbox_array_value(&times), txbox_array_value(&origins));
        txbox_pipeline_keep(pipeline, &o->predating);
    }
    txbox_array_free(&topics);
    txbox_array_free(&ids);
    txbox_array_free(&numbers);
    txbox_array_free(&times);
    txbox_array_free(&origins);
}

static void queue_opening(const txbox_group *group, opening *o)
{
    txbox_pipeline *pipeline = group->session->pipeline;
    txbox_pipeline_begin(pipeline);
    txbox_marks_queue_mark(&group->session->marks, pipeline, group->jobs, group->count);
    txbox_pipeline_queue(pipeline, TXBOX_BY_TXBOX, "BEGIN ISOLATION LEVEL READ COMMITTED");
    txbox_pipeline_queue(
        pipeline, TXBOX_BY_TXBOX,
        "SELECT pg_backend_pid(), txbox.begin_group($1, $2, $3), txbox.incarnation_of($4)",
        txbox_schema_version(),
        TXBOX_GROUP_BUDGET_MS + group->settings->attempt_timeout_ms + SLACK_MS,
        TXBOX_SHARED_LOCK_TIMEOUT, (int64_t)group->session->consumer->owner);
    txbox_pipeline_keep(pipeline, &o->begun);
    queue_locks(group, o);
    if (group->session->consumer->records_calls || group->session->consumer->has_legacy_keys)
        queue_call_checks(group, o);
    /* Within the deadline, which can only be enforced by dropping the connection. */
    if (group->count == 1)
        txbox_pipeline_queue(
            pipeline, TXBOX_BY_TXBOX, "SELECT set_config('lock_timeout', $1, true)",
            MIN(TXBOX_ALONE_LOCK_TIMEOUT_MS, group->settings->attempt_timeout_ms / 2));
}

/* Both results are in the order of the jobs. */
static void read_answers(txbox_group *group, const opening *o)
{
    int repeat = 0, next_up = 0;
    int64_t fresh = 0;
    for (size_t i = 0; i < group->count; i++) {
        txbox_job *job = group->jobs[i];
        if (job->number != 0) {
            if (next_up < PQntuples(o->next_up) &&
                txbox_row_int(o->next_up, next_up, 0) == job->number) {
                job->fate = TXBOX_FATE_OPEN;
                next_up++;
            }
            continue;
        }
        fresh++;
        if (repeat < PQntuples(o->repeats) && txbox_row_int(o->repeats, repeat, 0) == fresh) {
            job->conflicts = txbox_row_bool(o->repeats, repeat++, 1);
            job->fate = job->conflicts ? TXBOX_FATE_OPEN : TXBOX_FATE_DUPLICATE;
        }
    }
    if (fresh > 0)
        group->session->expects_repeats = repeat > 0;
    for (int row = 0; row < PQntuples(o->held); row++)
        group->held[group->held_count++] = txbox_row_int(o->held, row, 0);
    for (int row = 0; row < PQntuples(o->with_calls); row++)
        group->jobs[txbox_row_int(o->with_calls, row, 0) - 1]->has_calls = true;
    for (int row = 0; row < PQntuples(o->predating); row++)
        group->jobs[txbox_row_int(o->predating, row, 0) - 1]->predates_upgrade = true;
}

static void opening_free(opening *o)
{
    txbox_array_free(&o->topics);
    txbox_array_free(&o->ids);
    txbox_array_free(&o->digests);
    txbox_array_free(&o->keys);
    txbox_array_free(&o->numbers);
    txbox_array_free(&o->failed_ats);
    PQclear(o->begun);
    PQclear(o->repeats);
    PQclear(o->held);
    PQclear(o->next_up);
    PQclear(o->with_calls);
    PQclear(o->predating);
}

/* After a restore or a failover, a message in memory could pass one whose effects were undone. */
static txbox_code check_incarnation(txbox_group *group, int64_t incarnation)
{
    for (size_t i = 0; i < group->count; i++) {
        int64_t read_in = group->jobs[i]->ticket.incarnation;
        if (read_in != 0 && read_in != incarnation) {
            group->culprit = TXBOX_BY_TXBOX;
            return txbox_error_set(&group->error, TXBOX_UNAVAILABLE,
                                   "the database has restarted, failed over or been restored, "
                                   "or the consumer was reset");
        }
    }
    return TXBOX_OK;
}

txbox_code txbox_group_open(txbox_group *group)
{
    int64_t start_ms = txbox_now_ms();
    opening o = {0};
    list_jobs(group, &o);
    queue_opening(group, &o);
    txbox_code rc = txbox_group_wait(group);
    if (rc == TXBOX_OK) {
        group->session->backend = txbox_row_int(o.begun, 0, 0);
        group->session->deadline_lock = txbox_row_int(o.begun, 0, 1);
        read_answers(group, &o);
        rc = check_incarnation(group, txbox_row_int(o.begun, 0, 2));
    }
    opening_free(&o);
    group->open_ms = txbox_now_ms() - start_ms;
    return rc;
}
