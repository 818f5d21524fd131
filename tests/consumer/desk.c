#include "desk.h"

#include "consumer/arrival.h"
#include "consumer/position/registration.h"
#include "consumer/setup.h"
#include "core/store/row.h"
#include "core/store/schema.h"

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
    if (d->group != NULL) {
        txbox_group_free(d->group);
        txbox_commons_destroy(&d->commons);
        txbox_suspects_destroy(&d->suspects);
    }
    txbox_db_free(d->db);
    txbox_consumer_free(d->consumer);
}

/* They never left the desk's own list. */
static void hand_back(void *user, txbox_job *const *jobs, size_t count)
{
    (void)user, (void)jobs, (void)count;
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
    require(txbox_options_set(options, "outage.min_keys", "0", &err), &err);
    for (; settings != NULL && settings[0] != NULL; settings += 2)
        require(txbox_options_set(options, settings[0], settings[1], &err), &err);
    require(txbox_consumer_prepare(d->consumer, &err), &err);
    txbox_settings *resolved = txbox_consumer_lane_settings(d->consumer);
    d->db = txbox_db_new(resolved, "desk");
    free(resolved);
    require(txbox_schema_connect(d->db, &err), &err);
    require(txbox_consumer_register(d->consumer, d->db, &err), &err);
    d->consumer->instance_id = sql_text(db, "SELECT gen_random_uuid()");
    txbox_suspects_init(&d->suspects, d->consumer);
    txbox_commons_init(&d->commons, d->consumer, &d->suspects);
    d->group = txbox_group_new(&d->commons, hand_back, NULL);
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
        txbox_job_from_delivery(d->consumer, d->group->lane_settings, &identity, &delivery);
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
    txbox_db *db = d->db;
    require(txbox_schema_connect(db, &err), &err);
    require(
        txbox_db_query(db, &rows, &err,
                       "SELECT number FROM txbox.due_parked($1, gen_random_uuid(), 0, 0, 0, 99)",
                       (int64_t)d->consumer->owner),
        &err);
    txbox_array numbers = {0};
    for (int row = 0; row < PQntuples(rows); row++)
        txbox_array_add_bigint(&numbers, txbox_row_int(rows, row, 0));
    PQclear(rows);

    size_t before = d->count;
    txbox_job *jobs = NULL;
    require(txbox_jobs_load(&d->suspects, db, &numbers, 256, &jobs, &err), &err);
    txbox_array_free(&numbers);
    for (; jobs != NULL; jobs = jobs->next)
        d->jobs[d->count++] = jobs;
    return d->count - before;
}

static bool can_join(const desk *d, size_t index)
{
    const txbox_job *job = d->jobs[index], *last = d->jobs[index - 1];
    bool continues_key =
        txbox_job_shares_key(job, last) && (job->number == 0) == (last->number == 0);
    for (size_t i = 0; i <= index; i++) {
        if ((d->jobs[i]->group_max != 0 && d->jobs[i]->group_max <= index) ||
            (i < index && !continues_key && txbox_job_shares_key(job, d->jobs[i])))
            return false;
    }
    return job->handler == last->handler;
}

txbox_code desk_step(desk *d)
{
    size_t count = 1, left = 0;
    while (count < d->count && can_join(d, count))
        count++;
    txbox_assignment *work = &d->group->work;
    *work = (txbox_assignment){work->jobs, count, txbox_job_lane(d->consumer, d->jobs[0]), count};
    memcpy(work->jobs, d->jobs, count * sizeof d->jobs[0]);
    txbox_error err;
    txbox_code rc = txbox_group_run(d->group, &err);
    if (rc != TXBOX_OK)
        fprintf(stderr, "a group failed: %s\n", err.text);
    for (size_t i = 0; i < d->count; i++) {
        if (d->jobs[i]->state == TXBOX_JOB_SETTLED)
            txbox_job_free(d->jobs[i]);
        else
            d->jobs[left++] = d->jobs[i];
    }
    d->count = left;
    return rc;
}

void desk_run(desk *d)
{
    for (int failures = 0; d->count > 0;) {
        if (desk_step(d) != TXBOX_OK && ++failures > 30)
            fail_test("the group keeps failing");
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
