#include "flow.h"

/* For a server that writes its log only when a commit asks it to. */
static void use_lazy_server(fixture *f)
{
    f->db_server = server_start("postgres", LIST("--set", "bgwriter_lru_maxpages=0", "--set",
                                                 "synchronous_commit=off", "--set",
                                                 "autovacuum=off", "--set", "log_statement=all"));
    f->db = db_migrate(db_create(f->db_server->url));
}

/* In the middle of a write it holds a lock that every commit needs. */
static bool stops_while_idle(test_db *superuser, pid_t writer)
{
    assert_int_equal(kill(writer, SIGSTOP), 0);
    wait_until(strstr(read_file(textf("/proc/%d/stat", writer)), ") T ") != NULL);
    if (sql_bool(superuser,
                 "SELECT wait_event_type IS NOT DISTINCT FROM 'Activity' FROM pg_stat_activity "
                 "WHERE pid = %d",
                 writer))
        return true;
    assert_int_equal(kill(writer, SIGCONT), 0);
    return false;
}

/* Makes all so far durable. From here on, nothing is written in the background. */
static void stop_log_writer(fixture *f)
{
    test_db *superuser = db_as_superuser(f->db);
    sql(superuser, "CHECKPOINT");
    int64_t writer = sql_int(superuser, "SELECT pid FROM pg_stat_activity "
                                        "WHERE backend_type = 'walwriter'");
    assert_true(writer > 1);
    wait_until(stops_while_idle(superuser, (pid_t)writer));
}

static void it_waits_for_the_database_and_rides_out_restarts_and_crashes(fixture *f)
{
    int port = fixture_serve_http(f);
    flow *stream = flow_new(f, 100);
    flow_publish(stream, f->db, 100);
    server_do(f->db_server, "stop");
    test_process *relay = start_relay(f, "r");
    process_wait_for_log(relay, "outage.began");
    assert_int_equal(http_get(port, "/livez").status, 200);
    assert_int_equal(http_get(port, "/readyz").status, 503);
    server_do(f->db_server, "start");
    flow_expect_all(stream);

    for (const char *const *fault = LIST("stop", "crash"); *fault != NULL; fault++) {
        flow_publish(stream, f->db, 3000);
        server_do(f->db_server, *fault);
        server_do(f->db_server, "start");
        flow_publish(stream, f->db, 100);
        flow_expect_all(stream);
    }
    wait_until(http_get(port, "/readyz").status == 200);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.parked"), 0);
    assert_in_range(count_occurrences(process_log(relay), "\n"), 1, 60);
}

static void it_follows_a_promoted_standby(fixture *f)
{
    test_server *standby = server_start("postgres", LIST("--standby-of", f->db_server->dir));
    test_db *copy = db_connect(url_with_hosts(f->db->url, url_hosts(standby->url)));
    fixture_set(f, "TXBOX_DATABASE_URL",
                url_with_hosts(f->db->url, textf("%s,%s", url_hosts(standby->url),
                                                 url_hosts(f->db_server->url))));
    flow *stream = flow_new(f, 100);
    start_relay(f, "r");
    flow_publish(stream, f->db, 2000);
    flow_expect_first(stream, 1);
    wait_for_int(copy, 2000, "SELECT count(*) FROM txbox.outbox");

    server_do(f->db_server, "crash");
    server_do(standby, "promote");
    flow_publish(stream, copy, 500);
    flow_expect_all(stream);
}

/* An empty batch leaves no trace but the snapshot that the relay sends with its next read. */
static bool relay_has_read_past(fixture *f, int64_t xid)
{
    const char *log = read_file(server_file(f->db_server, "postgres.log"));
    for (const char *value = log; (value = strstr(value, " = '")) != NULL; value++) {
        char *end;
        if (strtoll(value + strlen(" = '"), &end, 10) > xid && *end == ':')
            return true;
    }
    return false;
}

static void a_crash_that_a_pooler_hides_loses_nothing(fixture *f)
{
    use_lazy_server(f);
    test_server *pooler = server_start("pgbouncer", LIST("--in-front-of", f->db_server->url));
    fixture_set(f, "TXBOX_DATABASE_URL", url_with_hosts(f->db->url, url_hosts(pooler->url)));
    flow *stream = flow_new(f, 1);
    test_process *relay = start_txbox(f, "relay", "--relay-lease", "5m", "--relay-poll", "200ms");
    flow_publish(stream, f->db, 1);
    wait_until_passed(f);
    stop_log_writer(f);

    /* The relay's snapshot moves past transaction ids that the crash forgets, and hands out again.
     */
    sql(f->db,
        "DO $$ BEGIN FOR i IN 1..3000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$");
    int64_t forgotten = sql_int(f->db, "SELECT pg_current_xact_id()");
    wait_until(relay_has_read_past(f, forgotten));
    process_freeze(relay);
    server_do(f->db_server, "crash");
    server_do(f->db_server, "start");
    flow_publish(stream, f->db, 10);
    assert_true(sql_int(f->db, "SELECT max(xid::text::bigint) FROM txbox.outbox") < forgotten);

    process_thaw(relay);
    flow_expect_all(stream);
}

static void nothing_is_sent_that_a_crash_could_undo(fixture *f)
{
    use_lazy_server(f);
    flow *stream = flow_new(f, 1);
    start_relay(f, "r");
    wait_for_leader(f, "r");
    stop_log_writer(f);

    sql(f->db, "BEGIN");
    flow_publish(stream, f->db, 1);
    sql(f->db, "SET LOCAL synchronous_commit = off; COMMIT");
    flow_expect_all(stream);
    server_do(f->db_server, "crash");
    server_do(f->db_server, "start");
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.outbox"), 1);
}

static void a_connection_that_goes_silent_is_replaced(fixture *f)
{
    test_proxy *network = proxy_to(f->db->url);
    fixture_set(f, "TXBOX_DATABASE_URL", network->url);
    flow *stream = flow_new(f, 3);
    start_txbox(f, "relay", "--database-timeout", "1s");
    flow_publish(stream, f->db, 10);
    flow_expect_all(stream);
    proxy_strand(network);
    flow_publish(stream, f->db, 10);
    flow_expect_all(stream);
}

/* As it does for a backlog of many millions. */
static void a_batch_that_takes_longer_to_open_than_the_timeout_is_still_sent(fixture *f)
{
    sql(f->db, "ALTER FUNCTION txbox.open_batch RENAME TO open_quickly;"
               "CREATE FUNCTION txbox.open_batch(int, uuid, pg_snapshot, pg_snapshot) "
               "RETURNS TABLE (cur text, lo bigint, hi bigint, late text) LANGUAGE sql "
               "AS 'SELECT pg_sleep(1.2); SELECT * FROM txbox.open_quickly($1, $2, $3, $4)'");
    flow *stream = flow_new(f, 3);
    flow_publish(stream, f->db, 10);
    start_txbox(f, "relay", "--database-timeout", "1s");
    flow_expect_all(stream);
}

static void sigterm_ends_it_even_while_the_broker_is_silent(fixture *f)
{
    test_proxy *network = proxy_to(f->broker->url);
    fixture_set(f, "TXBOX_BROKER_URL", network->url);
    proxy_silence(network);
    test_process *relay = start_txbox(f, "relay", "--broker-timeout", "10m", "--relay-lease", "5m");
    wait_until(proxy_connections(network) > 0);
    assert_int_equal(process_stop(relay), 0);
    assert_null(sql_text(f->db, "SELECT leader FROM txbox.routes"));
}

/* Restores. */

/* Leaves the route with messages sent, one that committed late, and some that it never saw. */
static void leave_work_undone(fixture *f, flow *stream, flow *late)
{
    test_db *slow = db_connect(f->db->url);
    flow_publish(stream, f->db, 100);
    sql(slow, "BEGIN");
    flow_publish(late, slow, 5);
    flow_publish(stream, f->db, 20);
    test_process *relay = start_relay(f, "old");
    wait_until_passed(f);
    assert_int_equal(process_stop(relay), 0);
    sql(slow, "COMMIT");
    flow_publish(stream, f->db, 100);
}

/* Returns the old one. */
static test_db *move_to_empty_database(fixture *f, const char *server_url)
{
    test_db *old = f->db;
    f->db = db_create(server_url);
    return old;
}

static void move_and_carry_on(fixture *f, const char *server_url)
{
    flow *stream = flow_new(f, 7), *late = flow_new(f, 2);
    leave_work_undone(f, stream, late);
    test_db *source = move_to_empty_database(f, server_url), *writer = db_connect(f->db->url);
    db_copy(source, f->db, "");

    flow_publish(stream, f->db, 50);
    sql(writer, "BEGIN");
    flow_publish(late, writer, 5);
    assert_null(sql_text(f->db, "SELECT txbox.reclaim('0', 1)"));
    test_process *relay = start_relay(f, "new");
    flow_expect_all(stream);
    sql(writer, "COMMIT");
    flow_expect_all(late);
    process_wait_for_log(relay, "outbox.restored");
    assert_in_range(stream->repeats, 0, 20);
    assert_int_equal(process_stop(relay), 0);
}

static void a_dump_restored_elsewhere_carries_on_while_writers_publish(fixture *f)
{
    const char *other = server_start("postgres", NULL)->url;
    move_and_carry_on(f, shared_postgres_url()); /* the same cluster */
    move_and_carry_on(f, other);                 /* lower transaction ids */
    move_and_carry_on(f, shared_postgres_url()); /* higher ones */
}

static void a_dump_restored_under_a_publication_carries_on(fixture *f)
{
    flow *stream = flow_new(f, 7), *late = flow_new(f, 2);
    leave_work_undone(f, stream, late);
    test_db *source = move_to_empty_database(f, shared_postgres_url());
    sql(db_as_superuser(f->db), "CREATE PUBLICATION everything FOR ALL TABLES");
    db_copy(source, f->db, "");
    start_relay(f, "new");
    flow_expect_all(stream);
    flow_expect_all(late);
}

static void a_restore_that_is_under_way_is_waited_for(fixture *f)
{
    flow *stream = flow_new(f, 7), *late = flow_new(f, 2);
    leave_work_undone(f, stream, late);
    test_db *source = move_to_empty_database(f, shared_postgres_url());
    db_copy(source, f->db, "--section=pre-data --section=data");
    assert_contains(sql_error(f->db, "SELECT txbox.recover_positions()"), "a restore is under way");
    process_wait_for_log(start_relay(f, "new"), "outage.began");
    db_copy(source, f->db, "--section=post-data");
    flow_expect_all(stream);
    flow_expect_all(late);
}

static void a_sequence_left_behind_stops_the_route_until_it_is_repaired(fixture *f)
{
    flow *stream = flow_new(f, 7), *late = flow_new(f, 2);
    leave_work_undone(f, stream, late);
    test_db *source = move_to_empty_database(f, shared_postgres_url());
    db_copy(source, f->db, "");
    sql(f->db, "SELECT setval('txbox.outbox_seq', 1, false)");
    flow_publish(stream, f->db, 500); /* so the sequence alone no longer shows it */

    test_process *relay = start_relay(f, "new");
    process_wait_for_log(relay, "txbox.repair_sequences()");
    assert_int_equal(broker_count(f->broker, stream->topic), 120);
    sql(f->db, "SELECT txbox.repair_sequences()");
    flow_publish(stream, f->db, 10);
    flow_expect_all(stream);
    flow_expect_all(late);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        on_both_brokers(it_waits_for_the_database_and_rides_out_restarts_and_crashes,
                        PRIVATE_DATABASE),
        test_with(it_follows_a_promoted_standby, PRIVATE_DATABASE | KAFKA),
        test_with(a_crash_that_a_pooler_hides_loses_nothing, RABBITMQ),
        test_with(nothing_is_sent_that_a_crash_could_undo, RABBITMQ),
        rabbitmq_test(a_connection_that_goes_silent_is_replaced),
        rabbitmq_test(a_batch_that_takes_longer_to_open_than_the_timeout_is_still_sent),
        rabbitmq_test(sigterm_ends_it_even_while_the_broker_is_silent),
        rabbitmq_test(a_dump_restored_elsewhere_carries_on_while_writers_publish),
        kafka_test(a_dump_restored_under_a_publication_carries_on),
        rabbitmq_test(a_restore_that_is_under_way_is_waited_for),
        rabbitmq_test(a_sequence_left_behind_stops_the_route_until_it_is_repaired),
    };
    return run_fixture_tests(tests);
}
