#include "flow.h"

static test_process *start_keeping_nothing(fixture *f)
{
    return start_txbox(f, "relay", "--relay-keep", "0s");
}

static void wait_for_rows(fixture *f, int64_t count)
{
    wait_for_int(f->db, count, "SELECT count(*) FROM txbox.outbox");
}

static void wait_until_held_by(fixture *f, const char *phrase)
{
    wait_for_text(f->db, "t", "SELECT strpos(held_by::text, '%s') > 0 FROM txbox.space", phrase);
}

static void under_steady_load_the_outbox_stays_small_and_loses_nothing(fixture *f)
{
    flow *stream = flow_new(f, 50);
    start_keeping_nothing(f);
    const char *files = "SELECT sum(pg_relation_filenode(txbox.segment_table(number))::bigint) "
                        "FROM txbox.segment";
    int64_t seen = sql_int(f->db, "%s", files);
    test_wait wait = wait_begin(WAIT_LIMIT_S);
    for (int truncations = 0; truncations < 10;) {
        assert_true(wait_goes_on(&wait));
        flow_publish(stream, f->db, 20);
        int64_t now = sql_int(f->db, "%s", files);
        truncations += now != seen;
        seen = now;
    }
    flow_expect_all(stream);
    wait_for_int(f->db, 4, "SELECT count(*) FROM txbox.segments WHERE is_empty");
}

static void sent_messages_are_kept_until_they_are_old_or_many(fixture *f)
{
    flow *stream = flow_new(f, 50);
    flow_publish(stream, f->db, 10);
    start_txbox(f, "relay", "--relay-keep-size", "1MiB");
    wait_until_passed(f);
    sql(f->db, "SELECT txbox.reclaim('1 hour', 1000000)");
    wait_for_rows(f, 10);

    flow_publish(stream, f->db, 6000);
    wait_for_int(f->db, 0, "SELECT count(*) FROM txbox.outbox WHERE seq <= 10");
    flow_expect_all(stream);
}

static void a_route_that_is_behind_holds_space_and_is_named(fixture *f)
{
    flow *stream = flow_new(f, 1);
    txbox_output(f, "route", "add", "slow", "--broker", "shared");
    txbox_output(f, "route", "pause", "slow");
    flow_publish(stream, f->db, 10);
    start_keeping_nothing(f);
    wait_for_int(f->db, 0, "SELECT backlog FROM txbox.routes WHERE name = 'default'");
    wait_until_held_by(f, "route slow, which is paused");
    assert_contains(run_txbox(f, "status").out, "route slow, which is paused");
    wait_for_text(f->db, "unread", "SELECT txbox.reclaim('0', 1)");

    txbox_output(f, "route", "resume", "slow");
    wait_for_rows(f, 0);
    assert_int_equal(broker_count(f->broker, stream->topic), 20);
}

static void an_open_transaction_holds_its_segment_and_is_named(fixture *f)
{
    flow *late = flow_new(f, 1), *prompt = flow_new(f, 1);
    test_db *slow = db_connect(f->db->url);
    sql(slow, "BEGIN");
    flow_publish(late, slow, 3);
    start_keeping_nothing(f);
    wait_until_held_by(
        f, textf("transaction of process %s", sql_text(slow, "SELECT pg_backend_pid()")));

    /* The other segments go round without it. */
    flow_publish(prompt, f->db, 10);
    flow_expect_all(prompt);
    wait_for_rows(f, 0);
    sql(slow, "COMMIT");
    flow_expect_all(late);
    wait_for_rows(f, 0);
}

static void a_long_reader_delays_truncation_but_not_messages(fixture *f)
{
    flow *stream = flow_new(f, 1);
    flow_publish(stream, f->db, 3);
    test_db *reader = db_connect(f->db->url);
    sql(reader, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM txbox.outbox");
    start_keeping_nothing(f);
    wait_for_text(f->db, "locked", "SELECT txbox.reclaim('0', 1)");
    flow_publish(stream, f->db, 3);
    flow_expect_all(stream);
    sql(reader, "COMMIT");
    wait_for_rows(f, 0);
}

static void an_unrouted_message_is_kept_until_it_is_routed_or_given_up(fixture *f)
{
    flow *routed = flow_new(f, 1), *stray = flow_new(f, 1);
    txbox_output(f, "route", "set", "default", "--topics", routed->topic);
    flow_publish(routed, f->db, 5);
    flow_publish(stray, f->db, 5);
    test_process *relay = start_keeping_nothing(f);
    process_wait_for_log(relay, "outbox.unrouted");
    wait_until_held_by(f, textf("topic %s, which match no route", stray->topic));

    txbox_output(f, "route", "add", "rest", "--topics", stray->topic, "--from", "start", "--broker",
                 "shared");
    flow_expect_all(stray);
    wait_for_rows(f, 0);

    sql(f->db, "SELECT txbox.publish('junk', NULL, '')");
    wait_for_text(f->db, "junk", "SELECT min(unrouted_topic) FROM txbox.segment");
    assert_int_equal(run_txbox(f, "route", "discard-unrouted").code, 2);
    txbox_output(f, "route", "discard-unrouted", "--yes");
    wait_for_rows(f, 0);
    sql(f->db, "SELECT txbox.publish('more.junk', NULL, '')");
    wait_for_text(f->db, "more.junk", "SELECT min(unrouted_topic) FROM txbox.segment");
}

static void truncation_refuses_a_stale_snapshot(fixture *f)
{
    assert_contains(
        sql_error(f->db, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT txbox.reclaim('0', 1)"),
        "READ COMMITTED");
}

static void a_removed_route_does_not_excuse_a_message_that_commits_later(fixture *f)
{
    test_db *slow = db_connect(f->db->url);
    sql(slow, "BEGIN; SELECT txbox.publish('late', 'k', '')");
    txbox_output(f, "route", "set", "default", "--topics", "late");
    txbox_output(f, "route", "remove", "default");
    sql(slow, "COMMIT");
    assert_string_equal(sql_text(f->db, "SELECT txbox.reclaim('0', 1)"), "unrouted");
    wait_until_held_by(f, "topic late");

    /* A restore gives the outbox other transaction ids. */
    txbox_output(f, "route", "add", "other", "--topics", "other");
    sql(f->db, "UPDATE txbox.position SET cluster = 0; SELECT txbox.recover_positions()");
    assert_string_equal(sql_text(f->db, "SELECT txbox.unrouted_topics()"), "late");
}

/* During an outage this runs every two seconds, on a database that has its own work to do. */
static void looking_for_space_does_not_read_the_backlog(fixture *f)
{
    flow *stream = flow_on(NULL, "stuck", 10);
    for (int segment = 0; segment < 4; segment++) {
        sql(f->db, "SELECT setval('txbox.outbox_head', %d)", segment);
        flow_publish(stream, f->db, 1000);
    }
    test_db *janitor = db_connect(f->db->url);
    sql(janitor, "BEGIN");
    assert_string_equal(sql_text(janitor, "SELECT txbox.reclaim('0', 1)"), "unread");
    assert_in_range(sql_int(janitor, "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) "
                                     "FROM pg_class WHERE relname LIKE 'outbox%%'"),
                    1, 500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        kafka_test(under_steady_load_the_outbox_stays_small_and_loses_nothing),
        kafka_test(sent_messages_are_kept_until_they_are_old_or_many),
        rabbitmq_test(a_route_that_is_behind_holds_space_and_is_named),
        rabbitmq_test(an_open_transaction_holds_its_segment_and_is_named),
        rabbitmq_test(a_long_reader_delays_truncation_but_not_messages),
        rabbitmq_test(an_unrouted_message_is_kept_until_it_is_routed_or_given_up),
        database_test(truncation_refuses_a_stale_snapshot),
        database_test(a_removed_route_does_not_excuse_a_message_that_commits_later),
        database_test(looking_for_space_does_not_read_the_backlog),
    };
    return run_fixture_tests(tests);
}
