#include "consumer/testing/test.h"

#include "consumer/guard/state.h"
#include "consumer/testing/test.sql.h"
#include "core/base/json.h"
#include "core/base/memory.h"
#include "core/store/row.h"

#include <stdio.h>
#include <utlist.h>

static txbox_code start(txbox_test *test, const char *database_url, txbox_error *err)
{
    if (database_url == NULL)
        return txbox_error_set(err, TXBOX_INVALID, "a test needs the URL of a database");
    if (txbox_options_set(test->consumer->options, "database.url", database_url, err) != TXBOX_OK ||
        txbox_consumer_prepare(test->consumer, err) != TXBOX_OK)
        return err->code;
    test->session = txbox_session_new(test->consumer);
    PGresult *rows = NULL;
    if (txbox_session_connect(test->session, NULL, err) != TXBOX_OK ||
        txbox_db_query(test->session->db, &rows, err, sql_latest_published) != TXBOX_OK)
        return err->code;
    test->outbox_seq = txbox_row_int(rows, 0, 0);
    PQclear(rows);
    return TXBOX_OK;
}

txbox_test *txbox_test_new(txbox_consumer *consumer, const char *database_url, txbox_error *err)
{
    err = TXBOX_ERROR_OR_SPARE(err);
    txbox_test *test = txbox_alloc(1, sizeof *test);
    test->consumer = consumer;
    if (start(test, database_url, err) == TXBOX_OK)
        return test;
    txbox_test_free(test);
    return NULL;
}

void txbox_test_free(txbox_test *test)
{
    if (test == NULL)
        return;
    txbox_test_entry *entry, *next;
    DL_FOREACH_SAFE (test->entries, entry, next)
        free(entry);
    for (size_t i = 0; i < test->published_count; i++)
        free(test->published[i]);
    free(test->published);
    txbox_session_free(test->session);
    txbox_consumer_free(test->consumer);
    free(test);
}

bool txbox_test_stub(txbox_test *test, const char *name, txbox_call_fn stub, void *user)
{
    txbox_dependency *dependency = txbox_guards_find_dependency(test->consumer->guards, name);
    if (dependency == NULL)
        return false;
    dependency->stub = stub;
    dependency->stub_user = user;
    return true;
}

txbox_test_entry *txbox_test_add_entry(txbox_test *test)
{
    txbox_test_entry *entry = txbox_alloc(1, sizeof *entry);
    DL_APPEND(test->entries, entry);
    return entry;
}

void txbox_test_describe(txbox_test_result *result, const txbox_job *job)
{
    static const txbox_test_fate fates[] = {
        [TXBOX_FATE_APPLIED] = TXBOX_TEST_APPLIED,     [TXBOX_FATE_DEGRADED] = TXBOX_TEST_DEGRADED,
        [TXBOX_FATE_DUPLICATE] = TXBOX_TEST_DUPLICATE, [TXBOX_FATE_WAITING] = TXBOX_TEST_WAITING,
        [TXBOX_FATE_SET_BACK] = TXBOX_TEST_RETRYING,   [TXBOX_FATE_STALE] = TXBOX_TEST_WAITING,
    };
    result->fate = fates[job->fate];
    result->wait_ms = 0;
    if (job->fate != TXBOX_FATE_SET_BACK)
        return;
    const txbox_setback *setback = &job->ruling->setback;
    if (setback->state == TXBOX_PARKED_DEAD)
        result->fate = TXBOX_TEST_DEAD;
    result->attempts = setback->attempts;
    result->wait_ms = setback->delay_ms;
    snprintf(result->reason, sizeof result->reason, "%s", setback->reason);
    snprintf(result->error, sizeof result->error, "%s", setback->error);
}

void txbox_test_describe_error(txbox_test_result *result, const txbox_error *err)
{
    *result = (txbox_test_result){TXBOX_TEST_BROKEN};
    snprintf(result->error, sizeof result->error, "%s", err->text);
}

static txbox_message *read_published(const PGresult *rows, int row)
{
    txbox_buffer packed = {0};
    json_t *headers = json_loads(txbox_row_text(rows, row, 5), 0, NULL), *value;
    const char *name;
    json_object_foreach (headers, name, value)
        txbox_headers_add(&packed, txbox_bytes_of(name), txbox_bytes_of(json_string_value(value)));
    txbox_message *msg = txbox_message_copy(&(txbox_message){
        .topic = txbox_row_bytes(rows, row, 1),
        .key = txbox_row_bytes(rows, row, 2),
        .id = txbox_row_bytes(rows, row, 3),
        .type = txbox_row_bytes(rows, row, 4),
        .headers = txbox_buffer_bytes(&packed),
        .payload = txbox_row_bytes(rows, row, 6),
        .published_at_us = txbox_row_time_us(rows, row, 7),
    });
    json_decref(headers);
    txbox_buffer_free(&packed);
    return msg;
}

txbox_code txbox_test_collect_published(txbox_test *test, bool only_own, txbox_error *err)
{
    PGresult *rows = NULL;
    txbox_code rc =
        txbox_db_query(test->session->db, &rows, err, sql_published, test->outbox_seq, only_own);
    for (int row = 0; row < PQntuples(rows); row++) {
        test->published =
            txbox_realloc(test->published, test->published_count + 1, sizeof *test->published);
        test->published[test->published_count++] = read_published(rows, row);
        test->outbox_seq = txbox_row_int(rows, row, 0);
    }
    PQclear(rows);
    return rc;
}

size_t txbox_test_published_count(const txbox_test *test)
{
    return test->published_count;
}

const txbox_message *txbox_test_published(const txbox_test *test, size_t index)
{
    return index < test->published_count ? test->published[index] : NULL;
}
