/* Two databases run a consumer of one name on one broker. */
#include "tests/gaps/scene.h"

#include <librdkafka/rdkafka.h>

/* The same consumer, in another database. */
static scene second_of(const scene *first)
{
    fixture elsewhere = {.db = db_create_migrated(), .broker = first->f->broker};
    scene second = *first;
    second.own = scene_apart(&elsewhere, first->producer).own;
    return second;
}

static test_process *launch(const scene *s)
{
    const char *program = TXBOX_TEST_PROGRAMS "/end_to_end_ledger_program";
    return start_program(s->f, program, s->consumer, s->topic, "--database-url",
                         scene_url_as(s->own, "consumer"));
}

static const char *refusal(test_process *consumer, const scene *holder)
{
    assert_int_not_equal(process_wait(consumer), 0);
    const char *log = process_log(consumer);
    assert_contains(log, textf("belongs to database %s on ", holder->own->name));
    return log;
}

static void a_second_database_is_refused_whether_or_not_the_first_runs(fixture *f)
{
    scene first = scene_in_one_database(f), second = second_of(&first);
    scene_start_relay(&first);
    test_process *consumer = scene_start_consumer(&first, NULL);
    refusal(launch(&second), &first);
    assert_int_equal(process_stop(consumer), 0);
    scene_publish(&first, 40);
    refusal(launch(&second), &first);

    second.topic = broker_new_consumer_topic(f->broker, 1);
    fixture_set(f, "TXBOX_RABBITMQ_PREFETCH", "7");
    refusal(launch(&second), &first);
    assert_int_equal(scene_entries(&second), 0);
    scene_start_consumer(&first, LIST("--rabbitmq-prefetch", "2000"));
    scene_expect(&first, 40);
}

/* On Kafka the topic comes last, so that both are sure to find the group free, and to join it. */
static void of_two_that_start_at_once_one_gets_everything(fixture *f)
{
    scene first = scene_apart(f, db_create_migrated());
    first.topic = unique_name("topic");
    scene scenes[] = {first, second_of(&first)};
    test_process *consumers[] = {launch(&scenes[0]), launch(&scenes[1])};
    if (f->broker->is_kafka) {
        for (int i = 0; i < 2; i++)
            wait_for_int(scenes[i].own, 1, "SELECT count(*) FROM txbox.reader");
        broker_create_topic(f->broker, scenes[0].topic, 4, NULL);
    }
    scene_start_relay(&scenes[0]);
    scene_publish(&scenes[0], 100);

    wait_until(!process_is_running(consumers[0]) || !process_is_running(consumers[1]));
    int winner = process_is_running(consumers[1]);
    refusal(consumers[!winner], &scenes[winner]);
    scene_expect(&scenes[winner], 100);
    assert_int_equal(scene_entries(&scenes[!winner]), 0);
}

static void a_dump_from_before_the_first_start_is_the_same_database(fixture *f)
{
    db_migrate(f->db);
    scene s = scene_in_one_database(f);
    test_db *copy = db_create(shared_postgres_url());
    db_copy(s.own, copy, "");
    assert_int_equal(process_stop(scene_start_consumer(&s, NULL)), 0);

    s.own = s.producer = copy;
    scene_start_consumer(&s, NULL);
    scene_start_relay(&s);
    scene_publish(&s, 10);
    scene_expect(&s, 10);
    scene other = second_of(&s);
    refusal(launch(&other), &s);
}

static void the_refusal_says_how_to_take_over(fixture *f)
{
    scene old = scene_apart(f, db_create_migrated()), new = second_of(&old);
    assert_int_equal(process_stop(scene_start_consumer(&old, NULL)), 0);
    const char *advice = strstr(refusal(launch(&new), &old), "TXBOX_CONSUMER_TAKE_OVER=");
    assert_non_null(advice);

    /* The id is of one database, so the setting does nothing for another. */
    fixture_set(f, "TXBOX_CONSUMER_TAKE_OVER", textf("%.12s", strchr(advice, '=') + 1));
    assert_int_equal(process_stop(scene_start_consumer(&new, NULL)), 0);
    refusal(launch(&old), &new);

    fixture_set(f, "TXBOX_CONSUMER_TAKE_OVER", "no");
    scene_start_consumer(&new, NULL);
    scene_start_relay(&new);
    scene_publish(&new, 10);
    scene_expect(&new, 10);
}

static void a_takeover_never_leaves_both_running(fixture *f)
{
    scene old = scene_apart(f, db_create_migrated()), new = second_of(&old);
    test_process *running = scene_start_consumer(&old, NULL);
    fixture_set(f, "TXBOX_CONSUMER_TAKE_OVER", "always");
    test_process *taker = launch(&new);
    if (f->broker->is_kafka) {
        process_wait_for_log(taker, "stop that consumer");
        assert_int_equal(process_stop(running), 0);
    } else {
        refusal(running, &new);
    }
    wait_for_int(new.own, 1, "SELECT count(*) FROM txbox.reader");
    scene_start_relay(&new);
    scene_publish(&new, 10);
    scene_expect(&new, 10);
}

static void delete_group(const scene *s)
{
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set(conf, "bootstrap.servers", url_hosts(s->f->broker->url), NULL, 0);
    rd_kafka_t *client = rd_kafka_new(RD_KAFKA_PRODUCER, conf, NULL, 0);
    rd_kafka_queue_t *answers = rd_kafka_queue_new(client);
    rd_kafka_DeleteGroup_t *group = rd_kafka_DeleteGroup_new(s->consumer);
    rd_kafka_DeleteGroups(client, &group, 1, NULL, answers);
    rd_kafka_event_destroy(rd_kafka_queue_poll(answers, WAIT_LIMIT_S * 1000));
    rd_kafka_DeleteGroup_destroy(group);
    rd_kafka_queue_destroy(answers);
    rd_kafka_destroy(client);
}

static void a_deleted_queue_or_group_is_free_for_any_database(fixture *f)
{
    scene old = scene_apart(f, db_create_migrated()), new = second_of(&old);
    assert_int_equal(process_stop(scene_start_consumer(&old, NULL)), 0);
    if (f->broker->is_kafka)
        delete_group(&old);
    else
        scene_lose_backlog(&old);
    scene_start_consumer(&new, NULL);
    refusal(launch(&old), &new);
}

static void two_consumers_cannot_share_a_queue(fixture *f)
{
    scene first = scene_in_one_database(f), second = first;
    second.consumer = "another";
    fixture_set(f, "TXBOX_RABBITMQ_QUEUE", first.consumer);
    scene_start_consumer(&first, NULL);
    assert_contains(refusal(launch(&second), &first), textf("(%s)", first.consumer));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        broker_test(a_second_database_is_refused_whether_or_not_the_first_runs),
        broker_test(of_two_that_start_at_once_one_gets_everything),
        on_both_brokers(a_dump_from_before_the_first_start_is_the_same_database, EMPTY_DATABASE),
        broker_test(the_refusal_says_how_to_take_over),
        broker_test(a_takeover_never_leaves_both_running),
        broker_test(a_deleted_queue_or_group_is_free_for_any_database),
        rabbitmq_test(two_consumers_cannot_share_a_queue),
    };
    return run_fixture_tests(tests);
}
