/* Once per id, in order per key, whoever else is at work. */
#include "desk.h"

#include <pthread.h>

#define INSTANCE_ROW                                                                       \
    "INSERT INTO txbox.instance (id, name, consumer, version, phase, heartbeat, metrics) " \
    "VALUES ('%s', 'one', 'billing', '', 'up', '1 h', '[]')"

static void operate(fixture *f, const char *action, const char *id)
{
    txbox_output(f, "dlq", action, "--consumer", "billing", "--id", id, "--yes");
}

static void a_duplicate_is_skipped_wherever_the_first_is(fixture *f)
{
    desk *d = desk_open(f->db, NULL);
    for (int round = 0; round < 3; round++) {
        desk_add(d, "applied", "a", "");
        desk_add(d, "applied", "a", "");
        desk_add(d, "dead", "b", "reject no");
        desk_add(d, "dead", "b", "reject no");
        desk_add(d, "follower", "b", "");
        desk_add(d, "discarded", "c", "reject no");
        desk_run(d);
        if (round == 0)
            operate(f, "discard", "discarded");
    }
    assert_int_equal(d->calls, 3);
    assert_parked(f->db, "dead:dead:1:rejected,follower:waiting:0,discarded:discarded:1:rejected");
}

static void other_bytes_under_one_id_are_one_conflict(fixture *f)
{
    desk *d = desk_open(f->db, NULL);
    for (int round = 0; round < 2; round++) {
        desk_add(d, "1", "a", "ten euros");
        desk_add(d, "1", "a", "nine euros");
        desk_add(d, "1", "a", "nine euros");
        desk_add(d, "2", "a", "");
        desk_run(d);
    }
    assert_parked(f->db, "1:dead:0:conflict,2:waiting:0");

    sql(f->db, "UPDATE txbox.parked SET state = 'retrying', due_at = now() WHERE state = 'dead'");
    desk_retry_all(d, f->db);
    assert_parked(f->db, "1:dead:0:conflict,2:waiting:0");

    sql(f->db, "UPDATE txbox.parked SET state = 'retrying', due_at = now(), overridden = true "
               "WHERE state = 'dead'");
    desk_retry_all(d, f->db);
    assert_string_equal(applied_ids(f->db), "1,1,2");
}

static void a_conflict_behind_a_held_key_is_still_not_run(fixture *f)
{
    desk *d = desk_open(f->db, NULL);
    desk_add(d, "1", "a", "retry 1");
    desk_add(d, "1", "a", "other bytes");
    desk_run(d);
    desk_retry_all(d, f->db);
    assert_string_equal(applied_ids(f->db), "1");
    assert_parked(f->db, "1:dead:0:conflict");
}

static void the_digest_can_be_of_a_part(fixture *f)
{
    desk *d = desk_open(f->db, LIST("message.digest", "json:/order"));
    desk_add(d, "1", NULL, "{\"order\": {\"a\": 1, \"b\": 2}, \"sent\": 1}");
    desk_add(d, "1", NULL, "{\"order\": {\"b\": 2, \"a\": 1}, \"sent\": 2}");
    desk_run(d);
    assert_parked(f->db, "");
    desk_add(d, "1", NULL, "{\"order\": {\"a\": 1, \"b\": 3}}");
    desk_run(d);
    assert_parked(f->db, "1:dead:0:conflict");
}

static void *run_one_group(void *d)
{
    desk_step(d);
    return NULL;
}

static pthread_t stop_in_handler(desk *d, const char *gate)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, run_one_group, d), 0);
    gate_wait_for_handler(gate);
    return thread;
}

/* The new owner has found the key free when the old one parks the key's first message. */
static void a_new_owner_that_loses_a_claim_sees_the_held_key(fixture *f)
{
    const char *gate = gate_new();
    desk *old = desk_open(f->db, LIST("message.digest", "none")),
         *new = desk_open(f->db, LIST("message.digest", "none"));
    desk_add(new, "1", "a", textf("await %s", gate));
    desk_add(new, "2", "a", "");
    pthread_t thread = stop_in_handler(new, gate);
    desk_add(old, "1", "a", "retry 1");
    desk_run(old);
    gate_open(gate);
    pthread_join(thread, NULL);
    desk_run(new);
    assert_string_equal(applied_ids(f->db), "");
    assert_parked(f->db, "1:retrying:1:retry,2:waiting:0");
}

static void two_instances_that_read_one_retry_run_it_once(fixture *f)
{
    const char *gate = gate_new();
    desk *one = desk_open(f->db, NULL), *two = desk_open(f->db, NULL);
    desk *three = desk_open(f->db, NULL);
    sql(f->db, INSTANCE_ROW, one->consumer->instance_id);
    desk_add(one, "1", "a", textf("retry 1\nawait %s\nretry 2", gate));
    desk_add(one, "2", "a", "");
    desk_run(one);
    sql(f->db, "UPDATE txbox.parked SET due_at = now() WHERE due_at IS NOT NULL");
    assert_int_equal(desk_add_due(one) + desk_add_due(two) + desk_add_due(three), 6);

    pthread_t thread = stop_in_handler(one, gate);
    desk_run(two); /* while it runs */
    gate_open(gate);
    pthread_join(thread, NULL);
    sql(f->db, "UPDATE txbox.parked SET due_at = now() WHERE due_at IS NOT NULL");
    desk_run(three); /* after it has failed again, and come due again */
    assert_int_equal(two->calls + three->calls, 0);

    desk_run(one);
    desk_retry_all(two, f->db);
    assert_string_equal(applied_ids(f->db), "1,2");
    assert_int_equal(sql_int(f->db, "SELECT attempt FROM applied WHERE id = '1'"), 3);
}

static int64_t sweep(test_db *db)
{
    sql(db, "UPDATE txbox.consumer SET sweep_at = now()");
    return sql_int(db, "SELECT txbox.sweep_claims(txbox.owner_id('consumer', 'billing'))");
}

static void only_old_claims_of_settled_messages_expire(fixture *f)
{
    desk *d = desk_open(f->db, NULL);
    desk_add(d, "dead", NULL, "reject no");
    desk_add(d, textf("%0400d", 1), NULL, "reject no");
    desk_add(d, "discarded", NULL, "reject no");
    desk_run(d);
    operate(f, "discard", "discarded");
    sql(f->db,
        "INSERT INTO txbox.claim (scope, id) SELECT id, int8send(n) "
        "FROM txbox.claim_scope, generate_series(1, 20000) n;"
        "INSERT INTO txbox.claim (scope, id) VALUES (txbox.topic_scope(-1, 'orders'), 'other');"
        "UPDATE txbox.claim SET claimed_at = now() - interval '16 days';"
        "INSERT INTO txbox.call (owner, topic, id, key, dependency, name) "
        "SELECT owner, 'orders', id, gen_random_uuid(), '', '' FROM txbox.consumer,"
        "unnest(ARRAY['dead', 'unclaimed', int8send(1)]) id");
    desk_add(d, "young", NULL, "");
    desk_run(d);
    assert_int_equal(sweep(f->db), 0); /* it has just started, so it may be behind */

    sql(f->db, "UPDATE txbox.consumer SET behind_until = now()");
    for (int batch = 0; batch < 8; batch++)
        assert_true(sweep(f->db) < 12000);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.claim"), 5);
    assert_string_equal(
        sql_text(f->db, "SELECT string_agg(txbox.readable(id), ',' ORDER BY id) FROM txbox.call"),
        "dead,unclaimed");
}

static int64_t index_entries_read(fixture *f, desk *d)
{
    txbox_pool_renew(d->consumer->pool); /* which has its backends report */
    txbox_db_disconnect(d->db);
    wait_for_int(f->db, 0,
                 "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
                 "AND application_name IN ('txbox consumer', 'desk')");
    return sql_int(f->db, "SELECT (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes "
                          "WHERE relname = 'parked') + seq_tup_read "
                          "FROM pg_stat_user_tables WHERE relname = 'parked'");
}

/* With an old snapshot open, no dead index entry can be skipped for free. */
static void a_long_line_parks_and_drains_in_linear_work(fixture *f)
{
    enum { FOLLOWERS = 10000, READS_EACH = 15 };
    desk *d = desk_open(f->db, NULL);
    sql(db_connect(f->db->url), "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    desk_add(d, "0", "a", "retry 1");
    for (int n = 1; n <= FOLLOWERS; n++) {
        desk_add(d, textf("%d", n), "a", "");
        if (n % 100 == 0)
            desk_run(d);
    }
    wait_until(desk_add_due(d) > 0);
    do
        desk_run(d);
    while (desk_add_due(d) > 0);

    assert_once_and_in_order(f->db, FOLLOWERS + 1);
    assert_in_range(index_entries_read(f, d), 1, FOLLOWERS * READS_EACH);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        database_test(a_duplicate_is_skipped_wherever_the_first_is),
        database_test(other_bytes_under_one_id_are_one_conflict),
        database_test(a_conflict_behind_a_held_key_is_still_not_run),
        database_test(the_digest_can_be_of_a_part),
        database_test(a_new_owner_that_loses_a_claim_sees_the_held_key),
        database_test(two_instances_that_read_one_retry_run_it_once),
        database_test(only_old_claims_of_settled_messages_expire),
        database_test(a_long_line_parks_and_drains_in_linear_work),
    };
    return run_fixture_tests(tests);
}
