/* The dead-letter commands against a running relay and consumer. */
#include "letters.h"

typedef struct {
    const char *topic, *name;
    test_process *consumer;
} shop;

static test_process *start_billing(fixture *f, const shop *s)
{
    const char *program = TXBOX_TEST_PROGRAMS "/dlq_billing_program";
    return start_program(f, program, s->name, s->topic, "--retry-max-attempts", "2",
                         "--retry-delay", "10ms", "--outage-min-keys", "0");
}

static shop open_shop(fixture *f)
{
    sql(f->db, "CREATE TABLE fault AS SELECT unnest('{unknown_customer, taxed}'::text[]) AS kind;"
               "CREATE TABLE invoice (n serial, id text, key text,"
               " total int CONSTRAINT total_positive CHECK (total > 0))");
    shop s = {broker_new_consumer_topic(f->broker, 4), broker_new_consumer(f->broker)};
    s.consumer = start_billing(f, &s);
    broker_wait_for_consumer(f->broker, s.name);
    start_txbox(f, "relay");
    return s;
}

static void publish(fixture *f, const shop *s, const char *id, const char *key, const char *kind,
                    const char *total, int count)
{
    sql(f->db,
        "SELECT txbox.publish(topic => '%s', id => '%s-' || n, key => '%s-' || n, type => '%s',"
        " payload => '%s') FROM generate_series(1, %d) n",
        s->topic, id, key, kind, total, count);
}

static void wait_for_parked(fixture *f, const char *state, int count)
{
    wait_until(count_parked(f, textf("state = '%s'", state)) == count);
}

static void wait_for_invoices(fixture *f, int count)
{
    wait_for_int(f->db, count, "SELECT count(*) FROM invoice");
    assert_int_equal(sql_int(f->db, "SELECT count(DISTINCT id) FROM invoice"), count);
}

static void fill_old_queue(fixture *f, const shop *s, const char *old, int count)
{
    for (int n = 1; n <= count; n++)
        broker_send(f->broker, .topic = old, .id = textf("old-%d", n), .type = "plain", .body = "1",
                    .headers = LIST(
                        f->broker->is_kafka ? "kafka_dlt-original-topic" : "x-original-routingKey",
                        s->topic, "x-exception-message", textf("timed out on order %d", n)));
    broker_flush(f->broker);
}

static void the_worst_night_is_understood_and_fixed_without_sql(fixture *f)
{
    const int quarter = 600;
    shop s = open_shop(f);
    const char *old = broker_new_topic(f->broker, 2);
    fill_old_queue(f, &s, old, quarter);
    publish(f, &s, "unknown", "a", "unknown_customer", "1", 2 * quarter);
    publish(f, &s, "taxed", "b", "taxed", "1", quarter);
    publish(f, &s, "follower", "a", "plain", "1", 100);
    wait_for_parked(f, "dead", 3 * quarter);
    wait_for_parked(f, "waiting", 100);

    output_of(run_dlq(f, "import", "--from", broker_source_of(f->broker, old), "--consumer", s.name,
                      "--idle", "500ms", "--yes"));
    const char *causes = output_of(run_dlq(f, "summary", "--json"));
    assert_int_equal(count_occurrences(causes, "\n"), 3);
    json_t *largest = first_json(causes);
    assert_string_equal(text_of(largest, "text"), "order # has no customer");
    assert_int_equal(int_of(largest, "letters"), 2 * quarter);
    assert_int_equal(int_of(largest, "followers"), 100);

    run_result too_soon = run_dlq(f, "replay", "--cause", text_of(largest, "cause"), "--trial", "5",
                                  "--yes", "--wait");
    assert_refused(too_soon, 1, "The trial failed");
    assert_contains(too_soon.out, "5 died again");

    sql(f->db, "DELETE FROM fault");
    publish(f, &s, "live", "c", "plain", "1", quarter);
    const char *outcome = output_of(
        run_dlq(f, "replay", "--consumer", s.name, "--trial", "6", "--yes", "--wait", "--json"));
    assert_int_equal(int_of(first_json(outcome), "applied"), 4 * quarter);
    wait_for_invoices(f, 5 * quarter + 100);
    assert_int_equal(sql_int(f->db,
                             "SELECT count(*) FROM invoice head JOIN invoice next USING (key)"
                             " WHERE head.id LIKE 'unknown%%' AND head.n < next.n"),
                     100);
    assert_int_equal(count_parked(f, "true"), 0);
}

static void a_trial_goes_on_after_the_command_and_the_consumer_are_killed(fixture *f)
{
    shop s = open_shop(f);
    publish(f, &s, "m", "k", "unknown_customer", "1", 50);
    wait_for_parked(f, "dead", 50);
    sql(f->db, "DELETE FROM fault");
    process_freeze(s.consumer);
    test_process *command = start_txbox(f, "dlq", "replay", "--trial", "3", "--yes", "--wait");
    process_wait_for_log(command, "Started replay 1");
    process_kill(command);
    process_kill(s.consumer);

    start_billing(f, &s);
    wait_for_invoices(f, 50);
    assert_contains(dlq_output(f, "replays", "1", "--wait"), "50 of 50 applied");
}

static void an_edited_letter_applies_once_and_a_conflict_only_by_override(fixture *f)
{
    shop s = open_shop(f);
    publish(f, &s, "m", "k", "plain", "-5", 1);
    wait_for_parked(f, "dead", 1);
    assert_string_equal(listed_ids(f, "--cause", "23514"), "m-1");
    dlq_output(f, "edit", "m-1", "--payload", scratch_file("total", "5"));
    dlq_output(f, "replay", "m-1", "--wait");

    publish(f, &s, "m", "k", "plain", "-5", 1);
    publish(f, &s, "m", "k", "plain", "7", 1);
    wait_for_parked(f, "dead", 1);
    assert_string_equal(dlq_output(f, "show", "--cause", "conflict", "--raw"), "7");
    assert_refused(run_dlq(f, "replay", "m-1", "--wait"), 1, "--override");
    dlq_output(f, "replay", "m-1", "--override", "--yes", "--wait");
    assert_int_equal(sql_int(f->db, "SELECT sum(total) FROM invoice"), 12);
}

static void a_route_sends_a_letter_that_was_cut_down_to_size(fixture *f)
{
    const char *topic = unique_name("small");
    broker_create_topic(f->broker, topic, 1, LIST("max.message.bytes", "2000"));
    sql(f->db,
        "SELECT txbox.publish(topic => '%s', key => 'k', id => 'big',"
        " payload => (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 500) n));"
        "SELECT txbox.publish(topic => '%s', key => 'k', id => 'next', payload => 'next')",
        topic, topic);
    start_txbox(f, "relay");
    wait_for_parked(f, "dead", 1);
    assert_refused(run_dlq(f, "replay", "--route", "default", "--yes", "--wait"), 1, "--replay 1");

    dlq_output(f, "edit", "big", "--payload", scratch_file("small", "small"));
    assert_contains(dlq_output(f, "replay", "big", "--wait"), "1 of 1 applied");
    assert_string_equal(broker_read(f->broker, topic)->body, "small");
    assert_string_equal(broker_read(f->broker, topic)->body, "next");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        broker_test(the_worst_night_is_understood_and_fixed_without_sql),
        rabbitmq_test(a_trial_goes_on_after_the_command_and_the_consumer_are_killed),
        rabbitmq_test(an_edited_letter_applies_once_and_a_conflict_only_by_override),
        kafka_test(a_route_sends_a_letter_that_was_cut_down_to_size),
    };
    return run_fixture_tests(tests);
}
