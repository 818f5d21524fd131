/* The broker loses messages, or never had them for this consumer. */
#include "tests/gaps/scene.h"

/* Leaves the consumer stopped with 10 applied, and the next 100 gone from the broker. */
static void lose_a_hundred(scene *s)
{
    scene_add_bystander(s);
    scene_start_relay(s);
    test_process *consumer = scene_start_consumer(s, NULL);
    scene_publish(s, 10);
    scene_expect(s, 10);
    assert_int_equal(process_stop(consumer), 0);
    scene_publish(s, 100);
    scene_lose_backlog(s);
}

static void empty_the_outbox(const scene *s)
{
    wait_until(sql_int(s->producer,
                       "SELECT txbox.reclaim('0', 0); SELECT count(*) FROM txbox.outbox") == 0);
}

static void what_the_broker_lost_comes_from_the_outbox_unasked(fixture *f)
{
    scene s = scene_in_one_database(f);
    lose_a_hundred(&s);
    test_process *consumer = scene_start_consumer(&s, NULL);
    scene_expect(&s, 110);
    scene_wait_for_gaps(&s, NULL);
    assert_contains(process_log(consumer), "gap.found");
    assert_contains(sql_error(db_connect(scene_url_as(s.own, "consumer")), "TABLE txbox.outbox"),
                    "42501");
}

static void a_queue_deleted_under_a_running_consumer_loses_nothing(fixture *f)
{
    scene s = scene_in_one_database(f);
    scene_add_bystander(&s);
    scene_start_relay(&s);
    test_process *consumer = scene_start_consumer(&s, NULL);
    scene_publish(&s, 10);
    scene_expect(&s, 10);
    process_freeze(consumer);
    scene_lose_backlog(&s);
    scene_publish(&s, 100);
    process_thaw(consumer);
    for (int i = 0; i < 5; i++)
        scene_publish(&s, 100);
    scene_expect(&s, 610);
}

static void a_gap_that_cannot_be_filled_waits_until_it_is_accepted(fixture *f)
{
    scene s = scene_in_one_database(f);
    lose_a_hundred(&s);
    empty_the_outbox(&s);
    scene_start_consumer(&s, NULL);
    scene_publish(&s, 40);
    scene_wait_for_gaps(&s, "gone");
    if (!f->broker->is_kafka)
        wait_for_int(s.own, 40, "SELECT sum(withheld) FROM txbox.gaps");
    assert_int_equal(scene_entries(&s), 10);
    json_t *gap = parse_json(output_of(scene_txbox(&s, "gap", "list", "--json")));
    assert_string_equal(json_string_value(json_object_get(gap, "topic")), s.topic);
    assert_lacks(output_of(scene_txbox(&s, "status")), "All is well");

    assert_int_not_equal(scene_txbox(&s, "gap", "accept", "--consumer", s.consumer).code, 0);
    output_of(scene_txbox(&s, "gap", "accept", "--consumer", s.consumer, "--yes", "--why", "old"));
    scene_expect(&s, 50);
    scene_wait_for_gaps(&s, NULL);
    assert_string_equal(sql_text(s.own, "SELECT why FROM txbox.audit WHERE action = 'gap accept'"),
                        "old");
}

static void a_gap_holds_back_no_other_stream(fixture *f)
{
    scene s = scene_apart(f, db_create_migrated());
    scene_add_bystander(&s);
    scene_start_relay(&s);
    test_process *consumer = scene_start_consumer(&s, NULL);
    scene_publish(&s, SCENE_KEYS);
    scene_expect(&s, SCENE_KEYS);
    assert_int_equal(process_stop(consumer), 0);
    scene_publish(&s, 1);
    scene_lose_backlog(&s);

    scene_start_consumer(&s, NULL);
    scene_publish(&s, SCENE_KEYS);
    scene_wait_for_gaps(&s, "elsewhere");
    wait_until(scene_entries(&s) > SCENE_KEYS);
    assert_int_equal(sql_int(s.own, "SELECT count(*) FROM txbox.gaps"), 1);
    assert_int_equal(sql_int(s.own, "SELECT count(*) FROM entry WHERE key = 'k1'"), 1);

    run_result wrong = scene_txbox(&s, "gap", "fill", "--consumer", s.consumer, "--from",
                                   db_create_migrated()->url);
    assert_int_equal(wrong.code, 1);
    assert_contains(wrong.err, "still has a gap");
    output_of(scene_txbox(&s, "gap", "fill", "--consumer", s.consumer, "--from", s.producer->url));
    scene_expect(&s, s.published);
}

static void what_was_given_up_never_comes_with_a_later_fill(fixture *f)
{
    scene s = scene_apart(f, db_create_migrated());
    lose_a_hundred(&s);
    test_process *consumer = scene_start_consumer(&s, LIST("--gap-action", "accept"));
    scene_publish(&s, 40);
    scene_expect(&s, 50);
    assert_true(
        sql_bool(s.own, "SELECT count(*) > 0 FROM txbox.audit WHERE action = 'gap accept'"));
    assert_int_equal(process_stop(consumer), 0);

    scene_publish(&s, 40);
    scene_lose_backlog(&s);
    scene_start_consumer(&s, NULL);
    scene_publish(&s, 40);
    wait_for_int(s.own, sql_int(s.producer, "SELECT count(*) FROM txbox.sent"),
                 "SELECT count(*) FROM txbox.gaps");
    output_of(scene_txbox(&s, "gap", "fill", "--consumer", s.consumer, "--from", s.producer->url));
    scene_wait_for_gaps(&s, NULL);
    scene_expect(&s, 130);
}

static void a_new_consumer_gets_what_the_outbox_has_kept(fixture *f)
{
    scene s = scene_in_one_database(f);
    scene_add_bystander(&s);
    scene_start_relay(&s);
    scene_publish(&s, 100);
    if (f->broker->is_kafka)
        scene_lose_backlog(&s);
    test_process *consumer = scene_start_consumer(&s, NULL);
    scene_publish(&s, 10);
    scene_expect(&s, 110);
    assert_lacks(process_log(consumer), "gap.found");
}

static void a_new_consumer_of_another_database_shows_where_it_began(fixture *f)
{
    scene s = scene_apart(f, db_create_migrated());
    scene_add_bystander(&s);
    scene_start_relay(&s);
    scene_publish(&s, 100);
    test_process *consumer = scene_start_consumer(&s, NULL);
    scene_publish(&s, 40);
    scene_expect(&s, 40);
    assert_lacks(process_log(consumer), "gap.found");
    assert_contains(scene_txbox(&s, "gap", "list").err, "without its earlier messages");
}

static void lost_records_of_another_producer_are_a_gap(fixture *f)
{
    scene s = scene_in_one_database(f);
    scene_start_relay(&s);
    test_process *consumer = scene_start_consumer(&s, NULL);
    broker_publish(f->broker, .topic = s.topic, .key = "k1", .id = "theirs-1", .body = "0");
    scene_expect(&s, 1);
    scene_publish(&s, 10);
    scene_expect(&s, 11);
    assert_int_equal(process_stop(consumer), 0);
    broker_publish(f->broker, .topic = s.topic, .key = "k1", .id = "theirs-2", .body = "0");
    scene_publish(&s, 40);
    scene_lose_backlog(&s);

    scene_start_consumer(&s, NULL);
    scene_expect(&s, 51);
    scene_wait_for_gaps(&s, "foreign");
    output_of(scene_txbox(&s, "gap", "accept", "--consumer", s.consumer, "--yes"));
    scene_publish(&s, 40);
    scene_expect(&s, 91);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        broker_test(what_the_broker_lost_comes_from_the_outbox_unasked),
        rabbitmq_test(a_queue_deleted_under_a_running_consumer_loses_nothing),
        broker_test(a_gap_that_cannot_be_filled_waits_until_it_is_accepted),
        broker_test(a_gap_holds_back_no_other_stream),
        broker_test(what_was_given_up_never_comes_with_a_later_fill),
        broker_test(a_new_consumer_gets_what_the_outbox_has_kept),
        rabbitmq_test(a_new_consumer_of_another_database_shows_where_it_began),
        kafka_test(lost_records_of_another_producer_are_a_gap),
    };
    return run_fixture_tests(tests);
}
