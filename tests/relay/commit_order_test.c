#include "flow.h"

/* Publishes the flow's message of that number, whatever the flow has published so far. */
static void publish_number(flow *stream, test_db *db, int number)
{
    sql(db, "SELECT txbox.publish('%s', 'k%d', '%d')", stream->topic, number % stream->keys,
        number);
    stream->published++;
}

static const char *payloads(fixture *f)
{
    return sql_text(f->db, "SELECT string_agg(convert_from(payload, 'UTF8'), ' ') "
                           "FROM txbox.kept_messages(0, 100)");
}

static void publish(test_db *db, const char *key, const char *payload)
{
    sql(db, "SELECT txbox.publish('t', '%s', '%s')", key, payload);
}

static test_db *begin(fixture *f, const char *how)
{
    test_db *db = db_connect(f->db->url);
    sql(db, "BEGIN %s", how);
    return db;
}

static void wait_for_blocked_sessions(fixture *f, int count)
{
    wait_for_int(f->db, count,
                 "SELECT count(*) FROM pg_stat_activity "
                 "WHERE datname = current_database() AND wait_event_type = 'Lock'");
}

static void finish_query(test_db *db)
{
    for (PGresult *result; (result = PQgetResult(db->conn)) != NULL; PQclear(result))
        assert_string_equal(PQresultErrorMessage(result), "");
}

static void a_writer_that_publishes_and_then_waits_for_the_row_goes_second(fixture *f)
{
    flow *stream = flow_new(f, 1);
    sql(f->db, "CREATE TABLE entity AS SELECT -1 AS value");
    test_db *first = begin(f, ""), *second = begin(f, "");
    publish_number(stream, second, 1);
    publish_number(stream, first, 0);
    sql(first, "UPDATE entity SET value = 0");
    assert_true(PQsendQuery(second->conn, "UPDATE entity SET value = 1; COMMIT"));
    wait_for_blocked_sessions(f, 1);
    sql(first, "COMMIT");
    finish_query(second);

    start_txbox(f, "relay");
    flow_expect_all(stream);
    assert_int_equal(stream->repeats, 0);
}

static void racing_writers_leave_every_key_in_the_order_of_its_row(fixture *f)
{
    enum { WRITERS = 6 };
    sql(f->db, "CREATE TABLE entity AS SELECT n AS key, 0 AS version FROM generate_series(0, 2) n;"
               "CREATE TABLE history (id text, version int);"
               "CREATE PROCEDURE race() LANGUAGE plpgsql AS $$ DECLARE k int; id text; BEGIN"
               "  FOR round IN 1..150 LOOP"
               "    k := floor(random() * 3);"
               "    id := txbox.publish('t', k::text, '');"
               "    PERFORM pg_sleep(0.001) WHERE random() < 0.2;"
               "    WITH changed AS (UPDATE entity SET version = version + 1 WHERE key = k"
               "                     RETURNING version)"
               "    INSERT INTO history SELECT id, version FROM changed;"
               "    COMMIT;"
               "  END LOOP; END $$");
    test_db *writers[WRITERS];
    for (int i = 0; i < WRITERS; i++)
        writers[i] = db_connect(f->db->url);
    for (int i = 0; i < WRITERS; i++)
        assert_true(PQsendQuery(writers[i]->conn, "CALL race()"));
    for (int i = 0; i < WRITERS; i++)
        finish_query(writers[i]);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FILTER (WHERE place = version) FROM ("
                                    "SELECT version, rank() OVER (PARTITION BY key ORDER BY seq) "
                                    "place FROM txbox.outbox JOIN history USING (id)) ranked"),
                     WRITERS * 150);
}

static void an_overtaken_transaction_keeps_its_own_order_at_every_isolation_level(fixture *f)
{
    const char *levels[] = {"READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"};
    for (size_t i = 0; i < sizeof levels / sizeof *levels; i++) {
        sql(f->db, "TRUNCATE txbox.outbox");
        test_db *slow = begin(f, textf("ISOLATION LEVEL %s", levels[i]));
        publish(slow, "other", "b");
        publish(slow, "k", "c");
        publish(f->db, "k", "a");
        publish(slow, "k", "d");
        sql(slow, "SELECT txbox.publish('t', NULL, 'e'); COMMIT");
        assert_string_equal(payloads(f), "a b c d e");
    }
}

static void three_writers_go_in_the_order_of_their_commits_whatever_it_is(fixture *f)
{
    const char *orders[] = {"0 1 2", "0 2 1", "1 0 2", "1 2 0", "2 0 1", "2 1 0"};
    test_db *writers[] = {db_connect(f->db->url), db_connect(f->db->url), db_connect(f->db->url)};
    for (size_t i = 0; i < sizeof orders / sizeof *orders; i++) {
        sql(f->db, "TRUNCATE txbox.outbox");
        for (int writer = 0; writer < 3; writer++)
            sql(writers[writer], "BEGIN; SELECT txbox.publish('t', 'k', '%d')", writer);
        for (size_t turn = 0; turn < 3; turn++)
            sql(writers[orders[i][2 * turn] - '0'], "COMMIT");
        assert_string_equal(payloads(f), orders[i]);
    }
}

static void a_writer_that_came_last_is_still_overtaken_by_one_that_was_moved(fixture *f)
{
    test_db *first = begin(f, ""), *moved = begin(f, ""), *last = begin(f, "");
    publish(first, "k", "a");
    publish(moved, "k", "c");
    sql(first, "COMMIT");
    publish(f->db, "k", "b");
    publish(last, "k", "d");
    sql(moved, "COMMIT");
    sql(last, "COMMIT");
    assert_string_equal(payloads(f), "a b c d");
}

static void a_transaction_overtakes_on_any_of_its_keys(fixture *f)
{
    test_db *slow = begin(f, ""), *quick = begin(f, ""), *rival = begin(f, "");
    publish(quick, "other", "a");
    publish(rival, "unrelated", "");
    publish(f->db, "unrelated", "");
    publish(slow, "k", "c");
    publish(quick, "k", "b");
    sql(quick, "COMMIT");
    sql(slow, "COMMIT");
    assert_string_equal(payloads(f), "a  b c");
}

static void savepoints_change_nothing(fixture *f)
{
    test_db *slow = begin(f, "");
    sql(slow, "SAVEPOINT s; SELECT txbox.publish('t', 'k', 'undone'); ROLLBACK TO s;"
              "SELECT txbox.publish('t', 'k', 'b'); RELEASE s; SAVEPOINT t");
    publish(f->db, "k", "a");
    sql(slow, "SET CONSTRAINTS ALL IMMEDIATE; ROLLBACK TO t");
    publish(slow, "k", "c");
    sql(slow, "COMMIT");
    assert_string_equal(payloads(f), "a b c");
}

static void with_immediate_constraints_locking_first_still_gives_order(fixture *f)
{
    test_db *early = begin(f, ""), *late = begin(f, "");
    sql(early, "SET CONSTRAINTS ALL IMMEDIATE");
    publish(late, "k", "c");
    publish(early, "k", "a");
    publish(early, "k", "b");
    sql(early, "COMMIT");
    sql(late, "SET CONSTRAINTS ALL IMMEDIATE");
    publish(late, "k", "d");
    sql(late, "COMMIT");
    assert_string_equal(payloads(f), "a b c d");
}

static void a_message_published_by_a_deferred_trigger_stays_last(fixture *f)
{
    sql(f->db, "CREATE TABLE entity (value text);"
               "CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
               "  PERFORM txbox.publish('t', 'k', NEW.value); RETURN NULL; END $$;"
               "CREATE CONSTRAINT TRIGGER announce AFTER INSERT ON entity INITIALLY DEFERRED "
               "FOR EACH ROW EXECUTE FUNCTION announce()");
    test_db *slow = begin(f, "");
    publish(slow, "k", "b");
    sql(slow, "INSERT INTO entity VALUES ('d')");
    publish(slow, "k", "c");
    publish(f->db, "k", "a");
    sql(slow, "COMMIT");
    assert_string_equal(payloads(f), "a b c d");
}

static void serializable_writers_do_not_fail_each_other(fixture *f)
{
    test_db *one = begin(f, "ISOLATION LEVEL SERIALIZABLE");
    test_db *two = begin(f, "ISOLATION LEVEL SERIALIZABLE");
    publish(two, "k", "c");
    publish(one, "k", "b");
    publish(f->db, "k", "a");
    sql(one, "SET CONSTRAINTS ALL IMMEDIATE");
    sql(two, "SET CONSTRAINTS ALL IMMEDIATE");
    assert_int_equal(sql_int(one, "SELECT count(*) FROM pg_locks WHERE mode = 'SIReadLock' "
                                  "AND pid = pg_backend_pid()"),
                     0);
    sql(one, "COMMIT");
    sql(two, "COMMIT");
    assert_string_equal(payloads(f), "a b c");
}

static void a_prepared_transaction_takes_its_place_as_it_is_prepared(fixture *f)
{
    sql(db_as_superuser(f->db), "ALTER SYSTEM SET max_prepared_transactions = 1");
    server_do(f->db_server, "stop");
    server_do(f->db_server, "start");
    test_db *slow = begin(f, "");
    publish(slow, "k", "b");
    publish(f->db, "k", "a");
    sql(slow, "PREPARE TRANSACTION 'slow'");
    test_db *next = begin(f, "");
    publish(next, "k", "c");
    sql(f->db, "COMMIT PREPARED 'slow'");
    sql(next, "COMMIT");
    assert_string_equal(payloads(f), "a b c");
}

static void a_message_is_sent_even_if_its_trigger_cannot_run(fixture *f)
{
    flow *stream = flow_new(f, 1);
    test_db *replica = db_as_superuser(f->db), *read_only = begin(f, "");
    flow_publish(stream, read_only, 1);
    sql(replica, "SET session_replication_role = replica");
    flow_publish(stream, replica, 1);
    flow_publish(stream, f->db, 1);
    sql(read_only, "SET TRANSACTION READ ONLY; COMMIT");
    sql(f->db, "ALTER TABLE txbox.outbox DISABLE TRIGGER order_by_commit");
    flow_publish(stream, f->db, 1);
    start_txbox(f, "relay");
    flow_expect_all(stream);
}

static void a_role_that_may_only_write_to_an_adopted_table_gets_commit_order(fixture *f)
{
    const char *role = db_new_role(f->db);
    sql(f->db,
        "CREATE TABLE outbox (topic text, key text, payload text);"
        "GRANT INSERT ON outbox TO %s",
        role);
    txbox_output(f, "adopt", "outbox");
    test_db *slow = db_connect(url_with_user(f->db->url, role));
    sql(slow, "BEGIN; INSERT INTO outbox VALUES ('t', 'k', 'b')");
    sql(f->db, "INSERT INTO outbox VALUES ('t', 'k', 'a')");
    sql(slow, "COMMIT");
    assert_string_equal(payloads(f), "a b");
}

static void an_outbox_that_is_logically_replicated_can_be_renumbered(fixture *f)
{
    sql(db_as_superuser(f->db), "SET client_min_messages = error;"
                                "CREATE PUBLICATION everything FOR ALL TABLES");
    test_db *slow = begin(f, "");
    publish(slow, "k", "b");
    publish(f->db, "k", "a");
    sql(slow, "COMMIT");
    assert_string_equal(payloads(f), "a b");
}

static void a_bulk_publish_takes_few_locks_and_moves_only_if_it_was_overtaken(fixture *f)
{
    const char *bulk = "SELECT count(txbox.publish('t', n::text, '')) "
                       "FROM generate_series(1, 5000) n";
    test_db *slow = begin(f, "");
    sql(slow, "%s", bulk);
    assert_in_range(sql_int(slow, "SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid()"), 1,
                    300);
    publish(f->db, "unrelated", "");
    sql(slow, "COMMIT");
    assert_int_equal(sql_int(f->db, "SELECT max(seq) FROM txbox.outbox"), 5001);

    sql(slow, "BEGIN; %s", bulk);
    publish(f->db, "2500", "overtakes");
    sql(slow, "COMMIT");
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.kept_messages(10002, 9999) "
                                    "WHERE key::int = seq - 10002"),
                     5000);
}

static void a_long_transaction_is_overtaken_from_far_ahead(fixture *f)
{
    test_db *slow = begin(f, "");
    publish(slow, "k", "last");
    sql(f->db, "SELECT count(txbox.publish('t', 'k', '')) FROM generate_series(1, 500)");
    sql(slow, "COMMIT");
    assert_true(sql_bool(f->db, "SELECT payload = 'last' FROM txbox.kept_messages(501, 1)"));
    assert_true(sql_bool(f->db, "SELECT array_agg(id ORDER BY seq) = "
                                "array_agg(id ORDER BY published_at, seq) FROM txbox.outbox"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        broker_test(a_writer_that_publishes_and_then_waits_for_the_row_goes_second),
        database_test(racing_writers_leave_every_key_in_the_order_of_its_row),
        database_test(an_overtaken_transaction_keeps_its_own_order_at_every_isolation_level),
        database_test(three_writers_go_in_the_order_of_their_commits_whatever_it_is),
        database_test(a_writer_that_came_last_is_still_overtaken_by_one_that_was_moved),
        database_test(a_transaction_overtakes_on_any_of_its_keys),
        database_test(savepoints_change_nothing),
        database_test(with_immediate_constraints_locking_first_still_gives_order),
        database_test(a_message_published_by_a_deferred_trigger_stays_last),
        database_test(serializable_writers_do_not_fail_each_other),
        test_with(a_prepared_transaction_takes_its_place_as_it_is_prepared, PRIVATE_DATABASE),
        rabbitmq_test(a_message_is_sent_even_if_its_trigger_cannot_run),
        database_test(a_role_that_may_only_write_to_an_adopted_table_gets_commit_order),
        database_test(an_outbox_that_is_logically_replicated_can_be_renumbered),
        database_test(a_bulk_publish_takes_few_locks_and_moves_only_if_it_was_overtaken),
        database_test(a_long_transaction_is_overtaken_from_far_ahead),
    };
    return run_fixture_tests(tests);
}
