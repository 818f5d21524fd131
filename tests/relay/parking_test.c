/* Messages that a route cannot send now. */
#include "flow.h"

/* About 2 MB that will not compress. `key` is SQL. */
static void publish_too_large(fixture *f, const char *topic, const char *key, const char *id)
{
    sql(f->db,
        "SELECT txbox.publish('%s', %s, string_agg(sha256(int4send(n)), ''), id => '%s') "
        "FROM generate_series(1, 70000) n",
        topic, key, id);
}

static void limit_size(fixture *f, const char *topic, int bytes)
{
    if (f->broker->is_kafka)
        kafka_configure_topic(f->broker, topic, LIST("max.message.bytes", textf("%d", bytes)));
    else /* RabbitMQ 3 reads the first, and 4 the second */
        server_do(f->broker_server, "ctl", "eval",
                  textf("application:set_env(rabbit, max_message_size, %d), "
                        "persistent_term:put(max_message_size, %d).",
                        bytes, bytes));
}

/* Repeats of other keys may come in between. */
static const char *next_id_of_key(fixture *f, const char *topic, const char *key)
{
    for (;;) {
        const test_message *message = broker_read(f->broker, topic);
        if (strcmp(message->key, key) == 0)
            return message->id;
    }
}

static void a_refused_message_is_a_dead_letter_that_holds_only_its_key(fixture *f)
{
    flow *others = flow_new(f, 20);
    const char *topic = others->topic;
    limit_size(f, topic, 1000000);
    flow_publish(others, f->db, 1000);
    publish_too_large(f, topic, "'held'", "big");
    sql(f->db, "SELECT txbox.publish('%s', 'held', 'behind', id => 'second')", topic);
    publish_too_large(f, topic, "NULL", "keyless");
    flow_publish(others, f->db, 1000);
    test_process *relay = start_relay(f, "r");

    flow_expect_all(others); /* which fails on any message of the held key */
    wait_for_parked(f, "dead", 2);
    assert_string_equal(
        sql_text(f->db, "SELECT string_agg(DISTINCT reason, ',') FROM txbox.parked"), "too_large");
    process_wait_for_log(relay, "message.dead");

    /* The hold outlives the relay. */
    assert_int_equal(process_stop(relay), 0);
    relay = start_relay(f, "r");
    sql(f->db, "SELECT txbox.publish('%s', 'held', 'behind', id => 'third')", topic);
    flow_publish(others, f->db, 20);
    flow_expect_all(others);
    wait_for_parked(f, "waiting", 2);

    /* While the cause remains, a replay only dies again. */
    txbox_output(f, "dlq", "replay", "--route", "default", "--id", "big", "--yes");
    process_wait_for_log(relay, "message.dead");
    wait_for_parked(f, "dead", 2);

    txbox_output(f, "dlq", "discard", "--route", "default", "--id", "big", "--yes");
    assert_string_equal(next_id_of_key(f, topic, "held"), "second");
    assert_string_equal(next_id_of_key(f, topic, "held"), "third");
    wait_for_int(f->db, 0, "SELECT count(*) FROM txbox.held_key");
    assert_int_equal(process_stop(relay), 0);
}

static void a_replayed_dead_letter_goes_before_its_followers(fixture *f)
{
    const char *topic = broker_new_topic(f->broker, 1);
    limit_size(f, topic, 1000000);
    publish_too_large(f, topic, "'k'", "big");
    sql(f->db, "SELECT txbox.publish('%s', 'k', 'behind', id => 'second')", topic);
    start_relay(f, "r");
    wait_for_parked(f, "waiting", 1);
    assert_int_equal(broker_count(f->broker, topic), 0);

    limit_size(f, topic, 5000000);
    wait_until(run_txbox(f, "dlq", "replay", "--route", "default", "--yes", "--wait").code == 0);
    assert_string_equal(broker_read(f->broker, topic)->id, "big");
    assert_string_equal(broker_read(f->broker, topic)->id, "second");
    wait_for_parked(f, "%", 0);
}

/* RabbitMQ's size limit is the whole server's, so both checks share a private one. */
static void dead_letters_hold_and_replay_alike_on_rabbitmq(fixture *f)
{
    a_refused_message_is_a_dead_letter_that_holds_only_its_key(f);
    f->db = db_create_migrated();
    a_replayed_dead_letter_goes_before_its_followers(f);
}

static void a_missing_destination_parks_its_messages_and_clears_by_itself(fixture *f)
{
    flow *stuck = flow_on(f->broker, unique_name("later"), 300), *other = flow_new(f, 5);
    flow_publish(stuck, f->db, 1500);
    flow_publish(other, f->db, 100);
    start_relay(f, "r");

    flow_expect_all(other);
    wait_for_parked(f, "%", 1500);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.parked WHERE state = 'blocked'"),
                     300);
    assert_contains(run_txbox(f, "status").out, stuck->topic);

    /* It keeps trying, with one message at a time and for free. */
    const char *parked_at = sql_text(f->db, "SELECT now()");
    wait_for_text(f->db, "t", "SELECT count(*) >= 2 FROM txbox.parked WHERE failed_at > '%s'",
                  parked_at);
    assert_in_range(
        sql_int(f->db, "SELECT count(*) FROM txbox.parked WHERE failed_at > '%s'", parked_at), 2,
        100);
    assert_int_equal(sql_int(f->db, "SELECT sum(attempts) FROM txbox.parked"), 0);

    broker_create_topic(f->broker, stuck->topic, 3, NULL);
    for (int i = 0; i < 20; i++)
        flow_publish(stuck, f->db, 50);
    flow_expect_all(stuck);
    wait_for_parked(f, "%", 0);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.held_key"), 0);
}

static void once_its_lines_empty_a_backlog_goes_straight_to_the_broker(fixture *f)
{
    flow *stream = flow_on(f->broker, unique_name("later"), 200);
    flow_publish(stream, f->db, 400);
    test_process *relay = start_relay(f, "r");
    wait_for_parked(f, "%", 400);
    assert_int_equal(process_stop(relay), 0);

    broker_create_topic(f->broker, stream->topic, 3, NULL);
    broker_publish(f->broker, .topic = stream->topic, .key = "k0", .body = "0");
    flow_publish(stream, f->db, 40000);
    start_relay(f, "r");
    flow_expect_all(stream);
    assert_in_range(sql_int(f->db, "SELECT last_value FROM txbox.parked_number"), 400, 20000);
}

static void a_full_queue_parks_the_overflow_in_order(fixture *f)
{
    flow *stream = flow_on(f->broker, unique_name("small"), 7);
    broker_create_topic(f->broker, stream->topic, 1,
                        LIST("x-max-length", "40", "x-overflow", "reject-publish"));
    flow_publish(stream, f->db, 150);
    start_relay(f, "r");
    wait_for_text(f->db, "queue_full", "SELECT min(reason) FROM txbox.parked");
    flow_expect_all(stream);
    wait_for_parked(f, "%", 0);
}

static void a_delayed_message_waits_for_its_time_and_holds_nothing(fixture *f)
{
    const char *topic = broker_new_topic(f->broker, 1);
    start_relay(f, "r");
    sql(f->db, "SELECT txbox.publish('%s', 'k', 'tomorrow', deliver_at => now() + '1 day')", topic);
    sql(f->db, "SELECT txbox.publish('%s', 'k', 'overdue', deliver_at => now() - interval '1 day')",
        topic);
    assert_string_equal(broker_read(f->broker, topic)->body, "overdue");

    const char *due = sql_text(f->db, "SELECT now() + '1 s'");
    sql(f->db, "SELECT txbox.publish('%s', 'k', 'soon', deliver_at => '%s')", topic, due);
    assert_string_equal(broker_read(f->broker, topic)->body, "soon");
    assert_true(sql_bool(f->db, "SELECT now() >= '%s'", due));
    wait_for_parked(f, "%", 1);
}

static void delayed_messages_that_fall_due_together_keep_their_order(fixture *f)
{
    flow *stream = flow_on(f->broker, unique_name("later"), 40);
    flow_publish_for(stream, f->db, 3000, "now() + '1 day'");
    start_relay(f, "r");
    wait_for_parked(f, "scheduled", 3000);

    /* Even when their destination is missing at the time. */
    sql(f->db, "UPDATE txbox.parked SET due_at = now()");
    wait_for_parked(f, "scheduled", 0);
    broker_create_topic(f->broker, stream->topic, 3, NULL);
    flow_expect_all(stream);
    wait_for_parked(f, "%", 0);
}

static void a_delayed_message_that_is_read_late_passes_none_that_was_read_early(fixture *f)
{
    flow *stream = flow_new(f, 1);
    flow_publish_for(stream, f->db, 100, "'3000-01-01'");
    test_process *relay = start_relay(f, "r");
    wait_for_parked(f, "scheduled", 100);
    assert_int_equal(process_stop(relay), 0);

    /* The time comes, and the rate makes what is parked outlast its turn. */
    sql(f->db, "UPDATE txbox.parked SET due_at = '2000-01-01'");
    flow_publish_for(stream, f->db, 100, "'2000-01-01'");
    start_txbox(f, "relay", "--relay-rate", "200/s");
    flow_expect_all(stream);
}

static void a_parked_message_is_parked_once_across_kills_and_rewinds(fixture *f)
{
    flow *stream = flow_on(f->broker, unique_name("later"), 10);
    flow_publish(stream, f->db, 5000);
    test_process *relay = start_relay_on_short_lease(f, "r");
    wait_for_text(f->db, "t", "SELECT count(*) > 0 FROM txbox.parked");
    process_kill(relay);
    start_relay(f, "r");
    wait_until_passed(f);
    txbox_output(f, "route", "rewind", "default", "--to", "start");
    wait_until_passed(f);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.parked"), 5000);

    broker_create_topic(f->broker, stream->topic, 1, NULL);
    flow_expect_all(stream);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        kafka_test(a_refused_message_is_a_dead_letter_that_holds_only_its_key),
        test_with(dead_letters_hold_and_replay_alike_on_rabbitmq,
                  DATABASE | RABBITMQ | PRIVATE_BROKER),
        kafka_test(a_replayed_dead_letter_goes_before_its_followers),
        broker_test(a_missing_destination_parks_its_messages_and_clears_by_itself),
        kafka_test(once_its_lines_empty_a_backlog_goes_straight_to_the_broker),
        rabbitmq_test(a_full_queue_parks_the_overflow_in_order),
        broker_test(a_delayed_message_waits_for_its_time_and_holds_nothing),
        rabbitmq_test(delayed_messages_that_fall_due_together_keep_their_order),
        kafka_test(a_delayed_message_that_is_read_late_passes_none_that_was_read_early),
        rabbitmq_test(a_parked_message_is_parked_once_across_kills_and_rewinds),
    };
    return run_fixture_tests(tests);
}
