#include "flow.h"

static void wait_for_route(fixture *f, const char *route, int64_t backlog)
{
    wait_for_int(f->db, backlog, "SELECT backlog FROM txbox.routes WHERE name = '%s'", route);
}

static void one_outbox_feeds_both_brokers_and_a_dead_one_stops_only_its_route(fixture *f)
{
    test_broker *kafka = broker_open(shared_kafka_url());
    flow *to_rabbitmq = flow_new(f, 5), *to_kafka = flow_on(kafka, to_rabbitmq->topic, 5);
    broker_create_topic(kafka, to_kafka->topic, 2, NULL);
    test_proxy *network = proxy_to(f->broker->url);
    fixture_set(f, "TXBOX_BROKER_URL", network->url);
    fixture_set(f, "TXBOX_ROUTE_AUDIT_BROKER_URL", kafka->url);
    txbox_output(f, "route", "add", "audit", "--topics", to_kafka->topic);
    flow *unaudited = flow_new(f, 1);
    start_relay(f, "r");

    flow_publish(to_rabbitmq, f->db, 50);
    flow_publish(unaudited, f->db, 1);
    flow_expect_all(to_rabbitmq);
    wait_until_passed(f);
    proxy_cut(network);
    flow_publish(to_rabbitmq, f->db, 50);
    to_kafka->published = 100;
    flow_expect_all(to_kafka);
    wait_for_route(f, "default", 50);

    proxy_resume(network);
    flow_expect_all(to_rabbitmq);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.parked"), 0);
}

static void a_relay_without_a_routes_own_broker_leaves_it_alone(fixture *f)
{
    flow *stream = flow_new(f, 1);
    txbox_output(f, "route", "add", "audit");
    test_process *relay = start_txbox(f, "relay", "--route-default-broker-url", f->broker->url);
    flow_publish(stream, f->db, 3);
    process_wait_for_log(relay, "route.audit.broker.url");
    wait_for_route(f, "default", 0);
    assert_int_equal(process_stop(relay), 0);

    /* Having once gone to a broker of its own, the default route needs it too. */
    flow_publish(stream, f->db, 3);
    process_wait_for_log(start_relay(f, "r"), "route.default.broker.url");
    assert_int_equal(sql_int(f->db, "SELECT count(leader) FROM txbox.routes"), 0);
    assert_int_equal(broker_count(f->broker, stream->topic), 3);

    txbox_output(f, "route", "set", "default", "--broker", "shared");
    flow_expect_all(stream);
    wait_for_route(f, "audit", 6);
}

static void patterns_match_whole_topics_and_only_a_star_is_special(fixture *f)
{
    txbox_output(f, "route", "add", "some", "--topics", "orders.*, a_b,*.eu ,!orders.test*");
    sql(f->db,
        "SELECT txbox.publish(topic, NULL, '') FROM unnest('{orders.new, orders.a.b, orders, "
        "ordersXnew, a_b, aXb, a_bc, shop.eu, orders.test.eu, Orders.new}'::text[]) topic");
    assert_string_equal(
        sql_text(
            f->db,
            "SELECT string_agg(topic, ' ' ORDER BY seq) FROM txbox.messages WHERE route = 'some'"),
        "orders.new orders.a.b a_b shop.eu");
    wait_for_route(f, "some", 4);
}

static void a_new_route_begins_at_the_start_or_now(fixture *f)
{
    flow *old = flow_new(f, 3), *new = flow_new(f, 3);
    txbox_output(f, "route", "remove", "default");
    start_relay(f, "r");
    flow_publish(old, f->db, 30);
    sql(f->db, "SELECT txbox.publish('%s', NULL, 'before the route')", new->topic);
    txbox_output(f, "route", "add", "old", "--topics", old->topic, "--from", "start", "--broker",
                 "shared");
    txbox_output(f, "route", "add", "new", "--topics", new->topic, "--broker", "shared");
    flow_publish(new, f->db, 30);
    flow_expect_all(old);
    flow_expect_all(new);
    assert_contains(run_txbox(f, "route", "list").err, textf("%s match no route", new->topic));
}

static void new_patterns_apply_to_new_messages_only(fixture *f)
{
    flow *before = flow_new(f, 1), *after = flow_new(f, 1);
    flow_publish(before, f->db, 5);
    txbox_output(f, "route", "set", "default", "--topics", after->topic);
    sql(f->db, "SELECT txbox.publish('%s', NULL, 'no longer taken')", before->topic);
    flow_publish(after, f->db, 5);
    start_relay(f, "r");
    flow_expect_all(after);
    wait_until_passed(f);
    assert_int_equal(broker_count(f->broker, before->topic), 5);
}

static void a_paused_route_waits_and_then_goes_on(fixture *f)
{
    flow *stream = flow_new(f, 3), *witness = flow_new(f, 1);
    txbox_output(f, "route", "set", "default", "--topics", stream->topic);
    txbox_output(f, "route", "add", "other", "--topics", witness->topic, "--broker", "shared");
    start_relay(f, "r");
    flow_publish(stream, f->db, 10);
    wait_until_passed(f);

    txbox_output(f, "route", "pause", "default", "--why", "upgrade");
    flow_publish(stream, f->db, 10);
    flow_publish(witness, f->db, 1);
    wait_for_route(f, "other", 0);
    assert_int_equal(broker_count(f->broker, stream->topic), 10);
    assert_contains(txbox_output(f, "route", "list", "--json"), "\"paused\":true");
    assert_string_equal(sql_text(f->db, "SELECT why FROM txbox.audit WHERE action = 'route pause'"),
                        "upgrade");

    txbox_output(f, "route", "resume", "default");
    flow_expect_all(stream);
    assert_int_equal(stream->repeats, 0);
}

static void a_rewind_sends_again_and_never_skips(fixture *f)
{
    flow *stream = flow_new(f, 3);
    test_process *relay = start_relay(f, "r");
    flow_publish(stream, f->db, 10);
    const char *middle = sql_text(f->db, "SELECT to_json(now()) #>> '{}'");
    flow_publish(stream, f->db, 20);
    wait_until_passed(f);

    txbox_output(f, "route", "rewind", "default", "--to", middle);
    wait_until_passed(f);
    assert_int_equal(broker_count(f->broker, stream->topic), 50);
    txbox_output(f, "route", "rewind", "default", "--to", "start");
    wait_until_passed(f);
    assert_int_equal(broker_count(f->broker, stream->topic), 80);

    assert_int_equal(process_stop(relay), 0);
    flow_publish(stream, f->db, 5);
    txbox_output(f, "route", "rewind", "default", "--to", "0s");
    start_relay(f, "r");
    flow_expect_all(stream);
}

static void a_route_with_unsent_messages_goes_only_on_demand(fixture *f)
{
    sql(f->db, "SELECT txbox.publish('nobody.listens', 'k', '')");
    test_process *relay = start_relay(f, "r");
    wait_for_parked(f, "blocked", 1);
    txbox_output(f, "route", "pause", "default");
    sql(f->db, "SELECT txbox.publish('pending', 'k', '')");

    run_result refused = run_txbox(f, "route", "remove", "default");
    assert_int_equal(refused.code, 2);
    assert_contains(refused.err, "2 pending or parked");
    txbox_output(f, "route", "remove", "default", "--discard");
    assert_string_equal(txbox_output(f, "route", "list"), "");
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.parked"), 0);

    flow *stream = flow_new(f, 1);
    txbox_output(f, "route", "add", "default", "--broker", "shared");
    flow_publish(stream, f->db, 3);
    flow_expect_all(stream);
    assert_int_equal(process_stop(relay), 0);
}

static void removing_a_route_cancels_its_replay(fixture *f)
{
    sql(f->db, "INSERT INTO txbox.parked (owner, state, size, topic, id) "
               "SELECT id, 'dead', 2, 't', int4send(n) FROM txbox.route, generate_series(1, 30) n");
    run_txbox(f, "dlq", "replay", "--route", "default", "--yes");
    txbox_output(f, "route", "remove", "default", "--discard");
    assert_string_equal(sql_text(f->db, "SELECT concat_ws(' ', r->>'state', r->>'applied', "
                                        "r->>'cancelled') FROM txbox.describe_replay(1) r"),
                        "cancelled 0 30");
}

static void a_rate_limit_holds_and_can_be_lifted_live(fixture *f)
{
    flow *stream = flow_new(f, 100);
    flow_publish(stream, f->db, 5000);
    int64_t start_ms = now_ms();
    start_txbox(f, "relay", "--route-default-relay-rate", "20/s");
    flow_expect_first(stream, 20);
    int64_t sent = broker_count(f->broker, stream->topic);
    assert_in_range(sent, 20, 3 + 20 * (now_ms() - start_ms) / 1000);

    txbox_output(f, "config", "set", "route.default.relay.rate", "none");
    wait_until_passed(f); /* which would take four minutes */
    flow_expect_all(stream);
}

static void bad_route_input_is_refused_with_the_cause(fixture *f)
{
    txbox_output(f, "route", "add", "a-b");
    const struct {
        const char *verb, *name, *flag, *cause;
    } cases[] = {
        {"add", "a_b", "--from=now", "already a route"},
        {"add", "Big.Name", "--from=now", "lower-case letter"},
        {"add", "", "--from=now", "lower-case letter"},
        {"add", "c", "--from=later", "start or now"},
        {"add", "c", "--topics=orders.#", "not a topic pattern"},
        {"add", "c", "--topics=!audit", "match no topic"},
        {"add", "c", "--broker=amqp://u:secret@h", "own or shared"},
        {"set", "default", "--why=x", "--topics or --broker"},
        {"rewind", "default", "--to=soon", "not a time"},
        {"pause", "defualt", "--why=x", "the nearest is default"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        run_result result = run_txbox(f, "route", cases[i].verb, cases[i].name, cases[i].flag);
        assert_true(result.code == 2 || result.code == 5);
        assert_contains(result.err, cases[i].cause);
        assert_lacks(result.err, "secret");
    }
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.audit"), 1);
}

static void a_large_backlog_is_estimated_closely(fixture *f)
{
    txbox_output(f, "route", "add", "half", "--topics", "t0");
    sql(f->db,
        "SELECT count(txbox.publish('t' || n %% 2, NULL, '')) FROM generate_series(1, 24000) n");
    assert_string_equal(
        sql_text(f->db,
                 "SELECT string_agg(concat(backlog, backlog_is_estimate), ' ' ORDER BY name) "
                 "FROM txbox.routes WHERE oldest_age > '0'"),
        "24000t 12000t");
}

static const char *trace(fixture *f, const char *id)
{
    return sql_text(
        f->db,
        "SELECT string_agg(concat_ws(' ', name, state, parked_as), ', ') FROM txbox.trace('%s')",
        id);
}

static void trace_follows_a_message_to_its_handler(fixture *f)
{
    const char *topic = broker_new_topic(f->broker, 1), *missing = unique_name("later");
    sql(f->db, "SELECT txbox.publish('%s', 'k', '', id => 'good')", topic);
    sql(f->db, "SELECT txbox.publish('%s', 'k', '', id => 'stuck')", missing);
    assert_string_equal(trace(f, "good"), "default pending");
    test_process *relay = start_relay(f, "r");
    wait_until_passed(f);
    assert_int_equal(process_stop(relay), 0);
    assert_string_equal(trace(f, "stuck"), "default parked blocked");
    assert_contains(txbox_output(f, "trace", "stuck"), "unroutable");

    sql(f->db,
        "SELECT txbox.claim_one(txbox.owner_id('consumer', 'billing'), 'orders', 'good', 0)");
    assert_string_equal(trace(f, "good"), "default published, billing applied");
    assert_contains(txbox_output(f, "trace", "good", "--json"), "\"state\":\"applied\"");
    assert_int_equal(run_txbox(f, "trace", "unknown").code, 5);

    sql(f->db, "UPDATE txbox.parked SET state = 'dead', due_at = NULL");
    txbox_output(f, "dlq", "discard", "--route", "default", "--yes");
    assert_string_equal(trace(f, "stuck"), "default parked discarded");
    txbox_output(f, "dlq", "purge", "--route", "default", "--yes");
    assert_string_equal(trace(f, "stuck"), "default purged");

    broker_create_topic(f->broker, missing, 1, NULL);
    txbox_output(f, "route", "rewind", "default", "--to", "start");
    start_relay(f, "r");
    wait_until_passed(f);
    assert_string_equal(trace(f, "stuck"), "default published");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rabbitmq_test(one_outbox_feeds_both_brokers_and_a_dead_one_stops_only_its_route),
        rabbitmq_test(a_relay_without_a_routes_own_broker_leaves_it_alone),
        database_test(patterns_match_whole_topics_and_only_a_star_is_special),
        rabbitmq_test(a_new_route_begins_at_the_start_or_now),
        rabbitmq_test(new_patterns_apply_to_new_messages_only),
        rabbitmq_test(a_paused_route_waits_and_then_goes_on),
        rabbitmq_test(a_rewind_sends_again_and_never_skips),
        rabbitmq_test(a_route_with_unsent_messages_goes_only_on_demand),
        database_test(removing_a_route_cancels_its_replay),
        kafka_test(a_rate_limit_holds_and_can_be_lifted_live),
        database_test(bad_route_input_is_refused_with_the_cause),
        database_test(a_large_backlog_is_estimated_closely),
        rabbitmq_test(trace_follows_a_message_to_its_handler),
    };
    return run_fixture_tests(tests);
}
