/* A Kafka topic is made anew, or gets more partitions. */
#include "tests/gaps/scene.h"

static void a_topic_made_anew_under_a_stalled_consumer_is_all_applied(fixture *f)
{
    scene s = scene_apart(f, db_create_migrated());
    scene_start_relay(&s);
    test_process *consumer = scene_start_consumer(&s, NULL);
    scene_publish(&s, 100);
    scene_expect(&s, 100);
    wait_for_int(s.own, 100, "SELECT sum(next_offset) FROM txbox.kafka_offset");
    process_freeze(consumer);
    kafka_remake_topic(f->broker, s.topic, SCENE_PARTITIONS);
    scene_publish(&s, 300);
    process_thaw(consumer);
    scene_expect(&s, 400);
    assert_contains(process_log(consumer), "kafka.new_topic");
    assert_lacks(process_log(consumer), "gap.found");
}

static void send_without_ids(scene *s, int count)
{
    for (int i = 0; i < count; i++, s->published++)
        broker_send(s->f->broker, .topic = s->topic, .key = textf("k%d", i % SCENE_KEYS),
                    .body = textf("%d", s->published + 1));
    broker_flush(s->f->broker);
}

static void another_producers_records_are_new_though_their_offsets_are_not(fixture *f)
{
    scene s = scene_in_one_database(f);
    test_process *consumer = scene_start_consumer(&s, NULL);
    send_without_ids(&s, 50);
    wait_for_int(s.own, 50, "SELECT sum(next_offset) FROM txbox.kafka_offset");
    process_freeze(consumer);
    kafka_remake_topic(f->broker, s.topic, SCENE_PARTITIONS);
    send_without_ids(&s, 100);
    process_thaw(consumer);
    scene_expect(&s, 150);
}

static void what_went_unread_with_the_old_topic_comes_from_the_outbox(fixture *f)
{
    scene s = scene_in_one_database(f);
    scene_start_relay(&s);
    for (int round = 1; round <= 2; round++) {
        test_process *consumer = scene_start_consumer(&s, NULL);
        scene_expect(&s, s.published);
        assert_int_equal(process_stop(consumer), 0);
        scene_publish(&s, 40);
        kafka_remake_topic(f->broker, s.topic, SCENE_PARTITIONS);
        scene_publish(&s, 40);
    }
    scene_start_consumer(&s, NULL);
    scene_expect(&s, 160);
}

/* After 40 messages that the consumer has not read. */
static void remake_topic_and_fill_its_gaps(scene *s, const fixture *f)
{
    kafka_remake_topic(f->broker, s->topic, SCENE_PARTITIONS);
    scene_publish(s, 40);

    scene_start_consumer(s, NULL);
    wait_for_int(s->own, SCENE_PARTITIONS, "SELECT count(*) FROM txbox.gaps");
    assert_int_equal(scene_entries(s), 0);
    output_of(scene_txbox(s, "gap", "fill", "--consumer", s->consumer, "--from",
                          scene_url_as(s->producer, "operator")));
    scene_expect(s, 80);
}

static void a_topic_that_went_before_any_of_it_was_read_is_a_gap_for_another_database(fixture *f)
{
    scene s = scene_apart(f, db_create_migrated());
    scene_start_relay(&s);
    assert_int_equal(process_stop(scene_start_consumer(&s, NULL)), 0);
    scene_publish(&s, 40);
    remake_topic_and_fill_its_gaps(&s, f);
}

static void records_that_were_there_at_the_start_and_went_unread_are_a_gap(fixture *f)
{
    scene s = scene_apart(f, db_create_migrated());
    scene_start_relay(&s);
    scene_publish(&s, 40);
    sql(s.own, "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql "
               "AS $$ BEGIN RAISE disk_full; END $$");
    sql(s.own, "CREATE TRIGGER refuse BEFORE INSERT ON txbox.claim EXECUTE FUNCTION refuse()");
    test_process *consumer = scene_start_consumer(&s, NULL);
    assert_int_equal(process_stop(consumer), 0);
    sql(s.own, "DROP TRIGGER refuse ON txbox.claim");
    remake_topic_and_fill_its_gaps(&s, f);
}

static void a_fill_brings_what_was_published_before_the_start_and_sent_after_it(fixture *f)
{
    scene s = scene_apart(f, db_create_migrated());
    test_process *relay = scene_start_relay(&s);
    process_wait_for_log(relay, "route.leading");
    assert_int_equal(process_stop(relay), 0);
    sql(s.producer,
        "SELECT count(txbox.publish(topic => '%s', key => 'k' || n %% %d, payload => n::text)) "
        "FROM generate_series(1, %d) n",
        s.topic, SCENE_KEYS, s.published = 40);
    assert_int_equal(process_stop(scene_start_consumer(&s, NULL)), 0);
    relay = scene_start_relay(&s);
    scene_wait_until_sent(&s);
    assert_int_equal(process_stop(relay), 0);
    kafka_remake_topic(f->broker, s.topic, SCENE_PARTITIONS);
    scene_start_relay(&s);
    scene_publish(&s, 40);

    scene_start_consumer(&s, NULL);
    wait_for_int(s.own, SCENE_PARTITIONS, "SELECT count(*) FROM txbox.gaps");
    output_of(scene_txbox(&s, "gap", "fill", "--consumer", s.consumer, "--from",
                          scene_url_as(s.producer, "operator")));
    scene_expect(&s, 80);
}

static void a_new_consumer_of_another_database_reads_a_topic_that_was_once_made_anew(fixture *f)
{
    scene s = scene_apart(f, db_create_migrated());
    test_process *relay = scene_start_relay(&s);
    scene_publish(&s, 40);
    assert_int_equal(process_stop(relay), 0);
    kafka_remake_topic(f->broker, s.topic, SCENE_PARTITIONS);
    scene_start_relay(&s);
    scene_publish(&s, 40);
    scene_start_consumer(&s, NULL);
    scene_expect(&s, 40);
}

/* 10 MB under the old count, and then a few short messages of the same keys under the new. */
static void grow_behind_a_backlog(scene *s)
{
    sql(s->producer,
        "SELECT count(txbox.publish(topic => '%s', key => 'k' || n %% %d, "
        "payload => lpad(n::text, 2500))) FROM generate_series(1, 4000) n",
        s->topic, SCENE_KEYS);
    s->published = 4000;
    scene_wait_until_sent(s);
    kafka_grow_topic(s->f->broker, s->topic, 6);
    wait_until(
        (scene_publish(s, 1),
         sql_bool(s->producer,
                  "SELECT EXISTS (SELECT FROM txbox.partition_count WHERE 6 = ANY (counts))")));
    scene_publish(s, 200);
}

static void more_partitions_reorder_nothing_for_a_running_consumer(fixture *f)
{
    scene s = scene_apart(f, db_create_migrated());
    scene_start_relay(&s);
    test_process *consumer = scene_start_consumer(&s, NULL);
    process_freeze(consumer);
    grow_behind_a_backlog(&s);
    process_thaw(consumer);
    scene_expect(&s, s.published);
}

static void more_partitions_reorder_nothing_for_instances_that_start_later(fixture *f)
{
    scene s = scene_apart(f, db_create_migrated());
    scene_start_relay(&s);
    grow_behind_a_backlog(&s);
    scene_start_consumer(&s, NULL);
    scene_start_consumer(&s, NULL);
    scene_expect(&s, s.published);
}

static void status_names_a_partition_that_is_held_back(fixture *f)
{
    scene s = scene_in_one_database(f);
    scene_start_consumer(&s, NULL);
    sql(s.own, "UPDATE txbox.kafka_offset SET hold = 'partition 1 waits' WHERE partition = 1");
    assert_contains(scene_txbox(&s, "status").out,
                    textf("Consumer %s: partition 1 waits.", s.consumer));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        kafka_test(a_topic_made_anew_under_a_stalled_consumer_is_all_applied),
        kafka_test(another_producers_records_are_new_though_their_offsets_are_not),
        kafka_test(what_went_unread_with_the_old_topic_comes_from_the_outbox),
        kafka_test(a_topic_that_went_before_any_of_it_was_read_is_a_gap_for_another_database),
        kafka_test(records_that_were_there_at_the_start_and_went_unread_are_a_gap),
        kafka_test(a_fill_brings_what_was_published_before_the_start_and_sent_after_it),
        kafka_test(a_new_consumer_of_another_database_reads_a_topic_that_was_once_made_anew),
        kafka_test(more_partitions_reorder_nothing_for_a_running_consumer),
        kafka_test(more_partitions_reorder_nothing_for_instances_that_start_later),
        kafka_test(status_names_a_partition_that_is_held_back),
    };
    return run_fixture_tests(tests);
}
