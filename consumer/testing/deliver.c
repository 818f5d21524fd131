/* The test's stand-ins for the broker and for the clock. */
#include "consumer/arrival.h"
#include "consumer/position/registration.h"
#include "consumer/testing/deliver.sql.h"
#include "consumer/testing/test.h"
#include "core/base/clock.h"
#include "core/base/memory.h"
#include "core/store/borrowed.h"
#include "core/store/row.h"
#include "core/store/schema.h"

#include <inttypes.h>
#include <stdio.h>
#include <utlist.h>

enum { RERUNS_MAX = 10 };

static const int64_t ADVANCE_MAX_MS = 3650LL * 24 * 3600 * 1000;

/* It registers only now, because a test that only rehearses must write nothing. */
static txbox_code get_ready(txbox_test *test, txbox_error *err)
{
    txbox_code rc = txbox_schema_connect(test->db, err);
    if (rc == TXBOX_OK && test->consumer->owner == 0)
        rc = txbox_consumer_register(test->consumer, test->db, err);
    test->suspects.marks.owner = test->consumer->owner;
    return rc;
}

/* Takes over the list, and runs it until all has settled. */
static txbox_code run(txbox_test *test, txbox_job *jobs, txbox_error *err)
{
    const txbox_consumer *consumer = test->consumer;
    txbox_group *group = test->group;
    txbox_schedule *schedule = test->schedule = txbox_schedule_new(consumer);
    for (size_t i = 0; i <= consumer->handler_count; i++)
        txbox_lane_configure(txbox_schedule_limits(schedule, i),
                             i < consumer->handler_count ? consumer->handlers[i] : NULL,
                             &group->lane_settings[i]);
    if (jobs->number != 0)
        txbox_schedule_add_parked(schedule, jobs);
    else
        txbox_schedule_add_fresh(schedule, jobs, txbox_now_ms());

    txbox_code rc = TXBOX_OK;
    while (rc == TXBOX_OK && txbox_schedule_take(schedule, &group->work, txbox_now_ms())) {
        rc = txbox_group_run(group, err);
        if (rc == TXBOX_OK && group->work.jobs[0]->free_reruns > RERUNS_MAX)
            rc =
                txbox_error_set(err, TXBOX_TIMEOUT, "another transaction keeps the message locked");
        txbox_test_take_back(test, group->work.jobs, group->work.count);
        txbox_schedule_finish(schedule, &group->work, txbox_now_ms());
        txbox_schedule_wake(schedule, INT64_MAX);
    }
    txbox_schedule_free(schedule);
    txbox_marks_tidy(&test->suspects.marks, consumer->pool);
    return rc == TXBOX_OK ? txbox_test_collect_published(test, test->db, false, err) : rc;
}

static txbox_job *job_of(const txbox_test *test, const txbox_outgoing *message)
{
    char new_id[48];
    snprintf(new_id, sizeof new_id, "test-%" PRIx64, (uint64_t)(txbox_random() * 0x1p48));
    txbox_buffer headers = {0};
    for (const char *const *pair = message->headers; pair != NULL && *pair != NULL; pair += 2)
        txbox_headers_add(&headers, txbox_bytes_of(pair[0]), txbox_bytes_of(pair[1]));
    const txbox_value *payload = &message->payload;
    txbox_delivery delivery = {.partition = -1, .offset = -1};
    delivery.message = txbox_message_copy(&(txbox_message){
        .topic = txbox_bytes_of(message->topic),
        .key = txbox_bytes_of(message->key),
        .id = txbox_bytes_of(message->id ? message->id : new_id),
        .type = txbox_bytes_of(message->type),
        .headers = txbox_buffer_bytes(&headers),
        .payload = payload->kind == TXBOX_VALUE_TEXT ? txbox_bytes_of(payload->data)
                                                     : (txbox_bytes){payload->data, payload->size},
    });
    txbox_buffer_free(&headers);

    txbox_identity identity = {0};
    const txbox_settings *settings = &test->group->lane_settings[test->consumer->handler_count];
    txbox_job *job = txbox_job_from_delivery(test->consumer, settings, &identity, &delivery);
    txbox_identity_free(&identity);
    return job;
}

static txbox_code check(const txbox_outgoing *message, txbox_error *err)
{
    txbox_value_kind kind = txbox_as_bytea(message->payload, 0).kind;
    if (message->topic == NULL)
        return txbox_error_set(err, TXBOX_INVALID, "a message needs a topic");
    if (kind != TXBOX_VALUE_BYTEA)
        return txbox_error_set(err, TXBOX_INVALID, "a payload is txbox_text() or txbox_bytea()");
    for (const char *const *pair = message->headers; pair != NULL && *pair != NULL; pair += 2) {
        if (pair[1] == NULL)
            return txbox_error_set(err, TXBOX_INVALID, "the header %s has no value", pair[0]);
    }
    return TXBOX_OK;
}

const txbox_test_result *const *
txbox_test_deliver_batch(txbox_test *test, const txbox_outgoing *messages, size_t count)
{
    const txbox_test_result **results = txbox_alloc(count + 1, sizeof *results);
    txbox_test_entry *first = txbox_test_add_entry(test);
    first->batch = results;
    txbox_job *jobs = NULL;
    txbox_error err;
    for (size_t i = 0; i < count; i++) {
        txbox_test_entry *entry = i == 0 ? first : txbox_test_add_entry(test);
        results[i] = &entry->result;
        if (check(&messages[i], &err) != TXBOX_OK) {
            txbox_test_describe_error(&entry->result, &err);
            continue;
        }
        txbox_job *job = job_of(test, &messages[i]);
        DL_APPEND(jobs, job);
        entry->job = job;
        entry->id_hash = job->id_hash;
        entry->payload_hash = txbox_digest(job->message->payload);
    }
    if (jobs != NULL && get_ready(test, &err) == TXBOX_OK)
        run(test, jobs, &err);
    else
        txbox_jobs_free(jobs);
    for (txbox_test_entry *entry = first; entry != NULL; entry = entry->next) {
        if (entry->job != NULL)
            txbox_test_describe_error(&entry->result, &err);
        entry->job = NULL;
    }
    return results;
}

const txbox_test_result *txbox_test_deliver(txbox_test *test, const txbox_outgoing *message)
{
    return txbox_test_deliver_batch(test, message, 1)[0];
}

static txbox_code run_parked(txbox_test *test, int64_t number, txbox_error *err)
{
    txbox_array numbers = {0};
    txbox_array_add_bigint(&numbers, number);
    txbox_job *job;
    txbox_code rc = txbox_jobs_load(&test->suspects, test->db, &numbers, 1, &job, err);
    txbox_array_free(&numbers);
    if (rc == TXBOX_OK && job == NULL)
        return txbox_error_set(err, TXBOX_INVALID, "something else is running this consumer");
    return rc == TXBOX_OK ? run(test, job, err) : rc;
}

static txbox_code pass_time(txbox_test *test, int64_t ms, txbox_error *err)
{
    test->consumer->test.clock_ahead_us += ms * 1000;
    int64_t owner = test->consumer->owner;
    return ms > 0 ? txbox_db_query(test->db, NULL, err, sql_pass_time, owner, ms) : TXBOX_OK;
}

txbox_code txbox_test_advance(txbox_test *test, int64_t ms, txbox_error *err)
{
    err = TXBOX_ERROR_OR_SPARE(err);
    if (ms < 0 || ms > ADVANCE_MAX_MS)
        return txbox_error_set(err, TXBOX_INVALID, "the clock advances by 0 ms to 10 years");
    txbox_code rc = get_ready(test, err);
    int64_t owner = test->consumer->owner;
    while (rc == TXBOX_OK) {
        PGresult *rows = NULL;
        if (txbox_db_query(test->db, &rows, err, sql_next_due, owner) != TXBOX_OK)
            return err->code;
        int64_t number = PQntuples(rows) > 0 ? txbox_row_int(rows, 0, 0) : 0;
        int64_t wait_ms = number != 0 ? txbox_row_int(rows, 0, 1) : 0;
        PQclear(rows);

        if (number == 0 || wait_ms > ms)
            return pass_time(test, ms, err);
        ms -= wait_ms;
        rc = pass_time(test, wait_ms, err);
        if (rc == TXBOX_OK)
            rc = run_parked(test, number, err);
    }
    return rc;
}
