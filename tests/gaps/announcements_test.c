/* RabbitMQ loses the last messages of another database's relay, and no later one shows it. */
#include "tests/gaps/scene.h"
#include "tests/rabbitmq/harness.h"

static int64_t streams_sent(const scene *s)
{
    return sql_int(s->producer, "SELECT count(*) FROM txbox.sent");
}

static void fill_every_stream(const scene *s)
{
    wait_for_int(s->own, streams_sent(s), "SELECT count(*) FROM txbox.gaps");
    output_of(scene_txbox(s, "gap", "fill", "--consumer", s->consumer, "--from", s->producer->url));
    scene_wait_for_gaps(s, NULL);
}

/* Half of the streams have had no message yet. */
static void a_loss_shows_with_no_message_after_it_and_after_a_restart_of_the_relay(fixture *f)
{
    scene s = scene_apart(f, db_create_migrated());
    scene_add_bystander(&s);
    test_process *relay = scene_start_relay(&s), *consumer = scene_start_consumer(&s, NULL);
    scene_publish(&s, SCENE_KEYS / 2);
    scene_expect(&s, SCENE_KEYS / 2);
    assert_int_equal(process_stop(consumer), 0);
    scene_publish(&s, 100);
    scene_lose_backlog(&s);
    assert_int_equal(process_stop(relay), 0);

    scene_start_relay(&s);
    scene_start_consumer(&s, NULL);
    fill_every_stream(&s);
    scene_expect(&s, s.published);
    assert_int_equal(sql_int(s.own, "SELECT count(*) FROM txbox.late_starts"), 0);
    assert_int_equal(broker_count(f->broker, s.topic), s.published);
}

static void a_late_consumer_is_owed_only_what_was_sent_since_it_subscribed(fixture *f)
{
    scene s = scene_apart(f, db_create_migrated());
    scene_add_bystander(&s);
    scene_start_relay(&s);
    scene_publish(&s, 100);
    assert_int_equal(process_stop(scene_start_consumer(&s, NULL)), 0);
    scene_publish(&s, 40);
    scene_lose_backlog(&s);

    scene_start_consumer(&s, NULL);
    fill_every_stream(&s);
    scene_expect(&s, 40);
    assert_int_equal(sql_int(s.own, "SELECT min(number) FROM entry"), 101);
}

static void what_was_sent_before_a_consumer_subscribed_is_no_gap(fixture *f)
{
    scene s = scene_apart(f, db_create_migrated());
    scene_add_bystander(&s);
    scene_start_relay(&s);
    scene_publish(&s, 100);
    test_process *consumer = scene_start_consumer(&s, NULL);
    wait_for_int(s.own, streams_sent(&s),
                 "SELECT count(*) FROM txbox.stream_position WHERE began_late");
    scene_wait_for_looks_for_gaps(&s, "min");
    scene_publish(&s, 40);
    scene_expect(&s, 40);
    assert_lacks(process_log(consumer), "gap.found");
}

/* Returns the session that keeps the instances from applying it. */
static test_db *build_backlog(scene *s)
{
    scene_publish(s, SCENE_KEYS);
    scene_expect(s, SCENE_KEYS);
    test_db *blocker = db_connect(s->own->url);
    sql(blocker, "BEGIN; LOCK entry");
    scene_publish(s, 200);
    wait_for_int(s->own, streams_sent(s),
                 "SELECT count(*) FROM txbox.stream_position "
                 "WHERE NOT txbox.numbers_through(promised) <@ done");
    return blocker;
}

/* Two instances read a shard each, and the third has nothing to do. */
static void a_backlog_is_no_gap_to_any_instance(fixture *f)
{
    scene s = scene_apart(f, db_create_migrated());
    s.consumer = new_sharded_consumer(f);
    fixture_set(f, "TXBOX_RABBITMQ_SHARDS", "2");
    fixture_set(f, "TXBOX_RABBITMQ_PREFETCH", "10");
    scene_start_relay(&s);
    test_process *instances[3];
    for (int i = 0; i < 3; i++)
        instances[i] = scene_start_consumer(&s, NULL);
    wait_for_int(s.own, 3, "SELECT count(*) FROM txbox.reader");
    test_db *blocker = build_backlog(&s);
    scene_wait_for_looks_for_gaps(&s, "max");
    sql(blocker, "COMMIT");
    scene_expect(&s, s.published);
    for (int i = 0; i < 3; i++)
        assert_lacks(process_log(instances[i]), "gap.found");
}

static void what_a_frozen_instance_holds_is_no_gap_to_one_that_stands_by(fixture *f)
{
    scene s = scene_apart(f, db_create_migrated());
    scene_start_relay(&s);
    test_process *active = scene_start_consumer(&s, NULL);
    const char *instance = sql_text(s.own, "SELECT instance FROM txbox.reader");
    test_process *standby = scene_start_consumer(&s, NULL);
    test_db *blocker = build_backlog(&s);
    process_freeze(active);
    sql(s.own, "UPDATE txbox.reader SET expires_at = now() WHERE instance = %s", instance);
    scene_wait_for_looks_for_gaps(&s, "max");

    process_kill(active);
    sql(blocker, "COMMIT");
    scene_expect(&s, s.published);
    assert_lacks(process_log(standby), "gap.found");
}

static void a_deleted_exchange_comes_back_and_what_it_lost_is_a_gap(fixture *f)
{
    scene s = scene_apart(f, db_create_migrated());
    fixture_set(f, "TXBOX_RABBITMQ_MANDATORY", "false");
    scene_start_relay(&s);
    test_process *instances[] = {scene_start_consumer(&s, NULL), scene_start_consumer(&s, NULL)};
    wait_for_int(s.own, 2, "SELECT count(*) FROM txbox.reader");
    scene_publish(&s, SCENE_KEYS);
    scene_expect(&s, SCENE_KEYS);

    process_freeze(instances[0]);
    process_freeze(instances[1]);
    for (const char *const *suffix = LIST("", ".streams"); *suffix != NULL; suffix++)
        assert_non_null(amqp_exchange_delete(
            plain_client(f), 1, amqp_cstring_bytes(textf("%s%s", f->broker->exchange, *suffix)),
            false));
    scene_publish(&s, 40);
    process_thaw(instances[0]);
    process_thaw(instances[1]);
    fill_every_stream(&s);
    scene_publish(&s, 40);
    scene_expect(&s, s.published);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rabbitmq_test(a_loss_shows_with_no_message_after_it_and_after_a_restart_of_the_relay),
        rabbitmq_test(a_late_consumer_is_owed_only_what_was_sent_since_it_subscribed),
        rabbitmq_test(what_was_sent_before_a_consumer_subscribed_is_no_gap),
        rabbitmq_test(a_backlog_is_no_gap_to_any_instance),
        rabbitmq_test(what_a_frozen_instance_holds_is_no_gap_to_one_that_stands_by),
        rabbitmq_test(a_deleted_exchange_comes_back_and_what_it_lost_is_a_gap),
    };
    return run_fixture_tests(tests);
}
