#include "desk.h"

#include "consumer/housekeeper.h"
#include "core/store/row.h"

static txbox_outcome count_call(txbox_tx *tx, const txbox_message *msg, void *user)
{
    desk *d = user;
    d->calls++;
    return d->handle(tx, msg, NULL);
}

static void desk_close(void *what)
{
    desk *d = what;
    for (size_t i = 0; i < d->count; i++)
        txbox_job_free(d->jobs[i]);
    txbox_session_free(d->session);
    txbox_consumer_free(d->consumer);
}

static void require(txbox_code rc, const txbox_error *err)
{
    if (rc != TXBOX_OK)
        fail_test("%s", err->text);
}

desk *desk_open(test_db *db, const char *const *settings)
{
    return desk_open_as("billing", db, settings);
}

desk *desk_open_as(const char *name, test_db *db, const char *const *settings)
{
    if (sql_bool(db, "SELECT to_regclass('applied') IS NULL"))
        sql(db, SCRIPT_TABLES);
    desk *d = test_memory(sizeof *d);
    d->handle = run_script;
    d->consumer = txbox_consumer_new(name);
    defer(desk_close, d);
    txbox_consumer_on(d->consumer, "orders", count_call, d);

    txbox_error err;
    txbox_options *options = txbox_consumer_options(d->consumer);
    require(txbox_options_set(options, "database.url", db->url, &err), &err);
    for (; settings != NULL && settings[0] != NULL; settings += 2)
        require(txbox_options_set(options, settings[0], settings[1], &err), &err);
    require(txbox_consumer_prepare(d->consumer, &err), &err);
    d->session = txbox_session_new(d->consumer);
    require(txbox_session_connect(d->session, NULL, &err), &err);
    require(txbox_consumer_register(d->consumer, d->session->db, &err), &err);
    return d;
}

void desk_add_message(desk *d, txbox_message view)
{
    assert_true(d->count < DESK_JOBS_MAX);
    if (view.topic.data == NULL)
        view.topic = txbox_bytes_of("orders");
    txbox_identity identity = {0};
    txbox_delivery delivery = {txbox_message_copy(&view), .partition = -1, .offset = -1};
    d->jobs[d->count++] =
        txbox_job_from_delivery(d->consumer, d->session->settings, &identity, &delivery);
    txbox_identity_free(&identity);
}

void desk_add(desk *d, const char *id, const char *key, const char *body)
{
    desk_add_message(d, (txbox_message){.id = txbox_bytes_of(id),
                                        .key = txbox_bytes_of(key),
                                        .payload = txbox_bytes_of(body)});
}

size_t desk_add_due(desk *d)
{
    txbox_error err;
    PGresult *rows = NULL;
    txbox_db *db = d->session->db;
    require(txbox_session_connect(d->session, NULL, &err), &err);
    require(txbox_db_query(db, &rows, &err, "SELECT number FROM txbox.due_parked($1, 0, 0, 0, 99)",
                           (int64_t)d->consumer->owner),
            &err);
    txbox_array numbers = {0};
    for (int row = 0; row < PQntuples(rows); row++)
        txbox_array_add_bigint(&numbers, txbox_row_int(rows, row, 0));
    PQclear(rows);

    size_t before = d->count;
    txbox_job *jobs = NULL;
    require(txbox_jobs_load(d->consumer, db, &numbers, 256, &jobs, &err), &err);
    txbox_array_free(&numbers);
    for (; jobs != NULL; jobs = jobs->next)
        d->jobs[d->count++] = jobs;
    return d->count - before;
}

txbox_code desk_step(desk *d, txbox_batch *batch)
{
    txbox_error err;
    *batch = (txbox_batch){d->jobs, d->count};
    txbox_code rc = txbox_batch_run(batch, d->session, &err);
    if (rc != TXBOX_OK)
        fprintf(stderr, "a batch failed: %s\n", err.text);
    for (size_t i = 0; i < batch->settled; i++)
        txbox_job_free(d->jobs[i]);
    d->count -= batch->settled;
    memmove(d->jobs, d->jobs + batch->settled, d->count * sizeof d->jobs[0]);
    return rc;
}

void desk_run(desk *d)
{
    for (int failures = 0; d->count > 0;) {
        txbox_batch batch;
        if (desk_step(d, &batch) != TXBOX_OK && ++failures > 20)
            fail_test("the batch keeps failing");
    }
}

void desk_retry_all(desk *d, test_db *db)
{
    for (int rounds = 0; rounds < 1000; rounds++) {
        sql(db, "UPDATE txbox.parked SET due_at = now() WHERE due_at > now()");
        if (desk_add_due(d) == 0)
            return;
        desk_run(d);
    }
    fail_test("the retries do not end");
}
