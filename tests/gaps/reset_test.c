/* Resetting a consumer, and rewinding a route. */
#include "tests/gaps/service.h"

#define reset(s, ...) scene_txbox(s, "consumer", "reset", (s)->consumer, __VA_ARGS__)
#define fill(s)                                                          \
    scene_txbox(s, "gap", "fill", "--consumer", (s)->consumer, "--from", \
                scene_url_as((s)->producer, "operator"))

/* Leaves it stopped, with that many more applied. */
static void apply_more(scene *s, int count)
{
    test_process *consumer = scene_start_consumer(s, NULL);
    int64_t before = scene_entries(s);
    scene_publish(s, count);
    scene_expect(s, (int)before + count);
    assert_int_equal(process_stop(consumer), 0);
}

static const char *now(const scene *s)
{
    return sql_text(s->own, "SELECT to_json(now()) #>> '{}'");
}

static void a_rebuild_applies_all_in_order_and_sends_nothing(fixture *f)
{
    scene s = scene_in_one_database(f);
    scene_add_bystander(&s);
    scene_start_relay(&s);
    apply_more(&s, 200);
    scene_publish(&s, 50);
    sql(s.own, "TRUNCATE entry; UPDATE txbox.consumer SET expired_before = now()");

    const char *plan = remarks_of(reset(&s, "--to", "start", "--reapply", "--dry-run"));
    assert_contains(plan, "the outbox's history goes back to 2");
    assert_int_equal(count_occurrences(plan, "Kafka's history goes back to 2"),
                     f->broker->is_kafka);
    assert_refused(reset(&s, "--to", "start", "--reapply"), "add --yes");
    assert_refused(reset(&s, "--to", "start", "--topic", "other"), "reads no topic other");
    assert_int_equal(sql_int(s.own, "SELECT count(*) FROM txbox.claim"), 200);

    output_of(reset(&s, "--to", "start", "--reapply", "--yes", "--why", "a new column"));
    assert_contains(output_of(scene_txbox(&s, "dlq", "audit")), "a new column");
    scene_start_consumer(&s, NULL);
    scene_publish(&s, 50);
    scene_expect(&s, 300);
    scene_wait_for_gaps(&s, NULL);
    assert_int_equal(broker_count(f->broker, s.topic), 300);
}

static void a_rebuild_takes_from_the_outbox_what_kafka_has_deleted(fixture *f)
{
    scene s = scene_in_one_database(f);
    scene_start_relay(&s);
    apply_more(&s, 100);
    scene_lose_backlog(&s);
    apply_more(&s, 100);
    sql(s.own, "TRUNCATE entry");
    assert_contains(remarks_of(reset(&s, "--to", "start", "--reapply", "--yes")), "been deleted");
    scene_start_consumer(&s, NULL);
    scene_expect(&s, 200);
}

static void a_rebuild_gets_another_databases_history_as_far_as_it_is_kept(fixture *f)
{
    scene s = scene_apart(f, db_create_migrated());
    scene_add_bystander(&s);
    scene_start_relay(&s);
    scene_publish(&s, 30);
    wait_until(sql_int(s.producer,
                       "SELECT txbox.reclaim('0', 0); SELECT count(*) FROM txbox.outbox") == 0);
    scene_publish(&s, 70);
    apply_more(&s, 10);
    sql(s.own, "TRUNCATE entry");
    assert_contains(remarks_of(reset(&s, "--to", "start", "--reapply", "--yes")), "gap fill");
    const char *listed = output_of(scene_txbox(&s, "gap", "list", "--json"));
    assert_contains(listed, "\"at_least\":0,");

    scene_start_consumer(&s, NULL);
    scene_publish(&s, 40);
    wait_for_int(s.own, 40, "SELECT count(*) FROM txbox.withheld");
    assert_int_equal(scene_entries(&s), 0);
    output_of(scene_txbox(&s, "gap", "fill", "--consumer", s.consumer, "--from", s.producer->url));
    scene_expect(&s, 120);
    scene_wait_for_gaps(&s, NULL);
}

/* Another database has sent 100 messages, which the consumer's queue does not have. */
static scene scene_with_history(fixture *f)
{
    scene s = scene_apart(f, db_create_migrated());
    scene_add_bystander(&s);
    scene_start_relay(&s);
    scene_publish(&s, 100);
    return s;
}

static void expect_no_fill(const scene *s, const char *advice)
{
    run_result result = fill(s);
    assert_int_equal(result.code, 1);
    assert_contains(result.err, "Nothing was copied");
    assert_contains(result.err, advice);
}

static void a_backfill_before_the_first_start_brings_the_history_once_and_in_order(fixture *f)
{
    scene s = scene_with_history(f);
    output_of(scene_txbox(&s, "route", "remove", "default", "--yes"));
    output_of(scene_txbox(&s, "consumer", "add", s.consumer, "--topics", s.topic, "--yes"));
    scene_publish(&s, 10);
    expect_no_fill(&s, f->broker->is_kafka ? "from Kafka by itself" : "--to start --topic");

    output_of(reset(&s, "--to", "start", "--topic", s.topic, "--yes"));
    if (f->broker->is_kafka)
        expect_no_fill(&s, "from Kafka by itself");
    else
        assert_contains(remarks_of(fill(&s)), "Copied 110 messages");
    scene_publish(&s, 10);
    scene_start_consumer(&s, NULL);
    scene_publish(&s, 30);
    scene_expect(&s, 150);
    scene_wait_for_gaps(&s, NULL);
    wait_until(sql_bool(s.own, "SELECT count(*) > 0 FROM txbox.stream_position"));
    assert_lacks(remarks_of(fill(&s)), "earlier messages");
}

static void a_backfill_takes_the_topics_of_a_pattern(fixture *f)
{
    scene s = scene_with_history(f);
    output_of(scene_txbox(&s, "consumer", "add", s.consumer, "--topics", textf("%s*", s.topic)));
    output_of(reset(&s, "--to", "start", "--yes"));
    run_result wrong =
        scene_txbox(&s, "gap", "fill", "--consumer", s.consumer, "--from", s.own->url);
    assert_int_equal(wrong.code, 1);
    assert_contains(wrong.err, "has sent no message of its topics");
    assert_contains(remarks_of(fill(&s)), "Copied 100 messages");
}

static void a_consumer_that_began_late_is_told_how_to_get_its_history(fixture *f)
{
    scene s = scene_with_history(f);
    apply_more(&s, 20);
    const char *advice = textf("txbox consumer reset %s --to start --reapply", s.consumer);
    assert_contains(remarks_of(scene_txbox(&s, "gap", "list")), advice);
    expect_no_fill(&s, advice);

    sql(s.own, "TRUNCATE entry");
    output_of(reset(&s, "--to", "start", "--reapply", "--yes"));
    output_of(fill(&s));
    scene_start_consumer(&s, NULL);
    scene_expect(&s, 120);
}

static void a_fill_says_that_it_cannot_bring_a_history_that_kafka_had_deleted(fixture *f)
{
    scene s = scene_with_history(f);
    scene_lose_backlog(&s);
    apply_more(&s, 20);
    assert_contains(fill(&s).err, "cannot bring what Kafka had deleted");
}

static void a_reset_goes_to_now_or_to_a_time(fixture *f)
{
    scene s = scene_in_one_database(f);
    scene_start_relay(&s);
    apply_more(&s, 40);
    scene_publish(&s, 40);
    output_of(reset(&s, "--to", "now", "--yes"));
    apply_more(&s, 40);
    assert_int_equal(sql_int(s.own, "SELECT count(*) FROM entry WHERE number BETWEEN 41 AND 80"),
                     0);
    assert_contains(remarks_of(reset(&s, "--to", "start", "--dry-run")), "over newer ones");

    const char *moment = now(&s);
    apply_more(&s, 40);
    output_of(reset(&s, "--to", moment, "--yes"));
    apply_more(&s, 20);
    sql(s.own, "TRUNCATE entry");
    output_of(reset(&s, "--to", moment, "--reapply", "--yes"));
    scene_start_consumer(&s, NULL);
    scene_expect(&s, 60);
    assert_int_equal(sql_int(s.own, "SELECT min(number) FROM entry"), 121);
}

static void a_reset_that_keeps_claims_stops_where_they_have_expired(fixture *f)
{
    scene s = scene_in_one_database(f);
    scene_start_relay(&s);
    apply_more(&s, 40);
    sql(s.own, "DELETE FROM txbox.claim; UPDATE txbox.consumer SET expired_before = now()");
    output_of(scene_txbox(&s, "retire", s.consumer, "--yes"));
    assert_contains(remarks_of(reset(&s, "--to", "start", "--yes")), "may have expired");
    apply_more(&s, 40);
}

static void a_rebuild_is_refused_while_it_could_do_harm(fixture *f)
{
    service s = service_new(f, false);
    scene *at = &s.scene;
    service_publish(&s, at->topic, 0);
    test_process *consumer = service_start(&s, at->consumer);
    wait_for_int(at->own, 1, "SELECT count(*) FROM txbox.dead_letter");
    assert_refused(reset(at, "--to", "now", "--yes"), "stop it first");
    assert_int_equal(process_stop(consumer), 0);
    assert_refused(reset(at, "--to", "start", "--reapply", "--yes"), "1 parked");
    output_of(scene_txbox(at, "dlq", "discard", sql_text(at->own, "SELECT md5('0')::uuid")));
    assert_refused(reset(at, "--to", "start", "--reapply", "--yes"), "gateway again");
    assert_refused(reset(at, "--to", "2999-01-01", "--yes"), "future");
    assert_lacks(output_of(scene_txbox(at, "dlq", "audit")), "reset");

    output_of(reset(at, "--to", "start", "--reapply", "--yes", "--override"));
    assert_int_equal(sql_int(at->own, "SELECT count(*) FROM txbox.claim"), 1);
}

static void a_rebuild_of_one_topic_leaves_the_other_its_claims_of_0_1(fixture *f)
{
    service s = service_new(f, true);
    scene *at = &s.scene;
    service_publish(&s, at->topic, 1);
    service_publish(&s, s.other_topic, 2);
    service_run(&s, at->consumer, 2);
    sql(at->own, "WITH legacy AS (INSERT INTO txbox.claim_scope (owner) SELECT owner FROM "
                 "txbox.consumer RETURNING id) UPDATE txbox.claim SET scope = (TABLE legacy), "
                 "id = txbox.swap_uuid_form(id)");

    output_of(reset(at, "--to", "start", "--reapply", "--topic", at->topic, "--yes"));
    service_publish(&s, s.other_topic, 2);
    sql(at->own, "SELECT txbox.publish('%s', 'k2', '3')", s.other_topic);
    service_run(&s, at->consumer, 4);
    assert_string_equal(
        sql_text(at->own, "SELECT string_agg(number::text, ' ' ORDER BY number) FROM charge"),
        "1 1 2 3");
}

static void a_killed_reset_holds_the_consumer_until_it_is_run_again(fixture *f)
{
    scene s = scene_in_one_database(f);
    scene_start_relay(&s);
    apply_more(&s, 100);
    /* The real claims are on the second page, which waits for a lock that the test holds. */
    sql(s.own, "TRUNCATE entry; INSERT INTO txbox.claim (scope, id) SELECT id, int4send(n) "
               "FROM txbox.claim_scope, generate_series(1, 10000) n");
    test_db *rival = db_connect(s.own->url);
    sql(rival, "BEGIN; SELECT FROM txbox.claim WHERE length(id) > 4 FOR UPDATE");
    test_process *command =
        start_txbox(f, "consumer", "reset", s.consumer, "--to", "start", "--reapply", "--yes");
    wait_for_int(s.own, 100, "SELECT count(*) FROM txbox.claim");
    process_kill(command);
    sql(rival, "ROLLBACK");
    assert_contains(output_of(scene_txbox(&s, "status")), "is not finished");
    assert_refused(reset(&s, "--to", "now", "--yes"), "was interrupted");

    scene_publish(&s, 20);
    process_wait_for_log(start_program(f, ledger_program, s.consumer, s.topic),
                         "waiting for `txbox consumer reset`");
    assert_int_equal(scene_entries(&s), 0);
    output_of(reset(&s, "--to", "start", "--reapply", "--yes"));
    scene_expect(&s, 120);
}

static void an_instance_that_was_frozen_through_a_reset_starts_over(fixture *f)
{
    scene s = scene_in_one_database(f);
    scene_start_relay(&s);
    test_process *consumer = scene_start_consumer(&s, NULL);
    scene_publish(&s, 100);
    scene_expect(&s, 100);
    scene_wait_for_gaps(&s, NULL);
    process_freeze(consumer);
    scene_publish(&s, 100);
    sql(s.own, "TRUNCATE entry; UPDATE txbox.instance SET seen_at = now() - interval '1 min' "
               "WHERE consumer IS NOT NULL");
    output_of(reset(&s, "--to", "start", "--reapply", "--yes"));
    process_thaw(consumer);
    scene_expect(&s, 200);
}

static void a_rewind_of_one_topic_sends_only_that_and_what_was_never_sent(fixture *f)
{
    scene s = scene_in_one_database(f);
    const char *other = broker_new_topic(f->broker, 1);
    static const char publish[] = "SELECT txbox.publish('%s', 'k', '%s')";
    scene_add_bystander(&s);
    scene_start_relay(&s);
    scene_publish(&s, 10);
    sql(s.own, publish, other, "sent");
    scene_publish(&s, 10);
    output_of(scene_txbox(&s, "route", "pause", "default"));
    sql(s.own, publish, other, "pending");
    output_of(scene_txbox(&s, "route", "rewind", "default", "--to", "start", "--dry-run"));
    for (int i = 0; i < 2; i++)
        output_of(
            scene_txbox(&s, "route", "rewind", "default", "--to", "start", "--topic", s.topic));
    output_of(scene_txbox(&s, "route", "resume", "default"));
    scene_publish(&s, 1);
    assert_int_equal(broker_count(f->broker, s.topic), 41);
    assert_int_equal(broker_count(f->broker, other), 2);

    output_of(scene_txbox(&s, "route", "rewind", "default", "--to", "start"));
    scene_wait_until_sent(&s);
    assert_int_equal(broker_count(f->broker, other), 4);
}

static void a_rewind_names_those_whom_it_could_reorder(fixture *f)
{
    scene s = scene_in_one_database(f);
    scene_start_relay(&s);
    apply_more(&s, 10);
#define PLAN(to) remarks_of(scene_txbox(&s, "route", "rewind", "default", "--to", to, "--dry-run"))
    assert_lacks(PLAN("start"), s.consumer);
    assert_contains(PLAN("start"), "other databases");
    assert_contains(remarks_of(scene_txbox(&s, "route", "rewind", "default", "--to", "start",
                                           "--topic", "typo")),
                    "no message of that topic");
    sql(s.own, "UPDATE txbox.stream_position SET owed_from = now()");
    assert_contains(PLAN("start"), "gave up a gap");
    sql(s.own, "UPDATE txbox.consumer SET expired_before = now()");
    assert_contains(PLAN("start"), textf("Consumer %s could apply", s.consumer));
    assert_contains(PLAN("start"), "have expired");
    const char *moment = now(&s);
    scene_publish(&s, 10);
    assert_lacks(PLAN(moment), s.consumer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        broker_test(a_rebuild_applies_all_in_order_and_sends_nothing),
        kafka_test(a_rebuild_takes_from_the_outbox_what_kafka_has_deleted),
        rabbitmq_test(a_rebuild_gets_another_databases_history_as_far_as_it_is_kept),
        broker_test(a_backfill_before_the_first_start_brings_the_history_once_and_in_order),
        rabbitmq_test(a_backfill_takes_the_topics_of_a_pattern),
        rabbitmq_test(a_consumer_that_began_late_is_told_how_to_get_its_history),
        kafka_test(a_fill_says_that_it_cannot_bring_a_history_that_kafka_had_deleted),
        broker_test(a_reset_goes_to_now_or_to_a_time),
        broker_test(a_reset_that_keeps_claims_stops_where_they_have_expired),
        rabbitmq_test(a_rebuild_is_refused_while_it_could_do_harm),
        rabbitmq_test(a_rebuild_of_one_topic_leaves_the_other_its_claims_of_0_1),
        broker_test(a_killed_reset_holds_the_consumer_until_it_is_run_again),
        broker_test(an_instance_that_was_frozen_through_a_reset_starts_over),
        rabbitmq_test(a_rewind_of_one_topic_sends_only_that_and_what_was_never_sent),
        rabbitmq_test(a_rewind_names_those_whom_it_could_reorder),
    };
    return run_fixture_tests(tests);
}
