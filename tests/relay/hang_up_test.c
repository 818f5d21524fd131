/* A broker, or a proxy before it, that closes the connection and does not say why. */
#include "flow.h"

#include <limits.h>

#define MARK "trapped"

static void publish_marked(fixture *f, const char *topic, const char *id, int size)
{
    sql(f->db, "SELECT txbox.publish('%s', '%s', '" MARK "' || repeat('x', %d), id => '%s')", topic,
        id, size, id);
}

static void cut_at_mark(test_proxy *proxy, int repeats)
{
    proxy_set_trap(proxy, (proxy_trap){AT_REQUEST, MARK, strlen(MARK), .repeats = repeats});
}

static test_proxy *go_through_proxy(fixture *f)
{
    test_proxy *proxy =
        f->broker->is_kafka ? proxy_to_kafka(f->broker_server) : proxy_to(f->broker->url);
    fixture_set(f, "TXBOX_BROKER_URL", proxy->url);
    return proxy;
}

static void a_message_that_is_too_large_is_the_one_dead_letter(fixture *f)
{
    flow *same_topic = flow_new(f, 8), *other_topic = flow_new(f, 8);
    flow_publish(same_topic, f->db, 40);
    publish_marked(f, same_topic->topic, "big", 2000000);
    flow_publish(same_topic, f->db, 40);
    flow_publish(other_topic, f->db, 40);
    test_process *relay = start_relay(f, "r");

    flow_expect_all(other_topic);
    flow_expect_all(same_topic);
    wait_for_text(f->db, "big dead too_large",
                  "SELECT string_agg(concat_ws(' ', encode(id, 'escape'), state, reason), ', ') "
                  "FROM txbox.parked");
    assert_int_equal(process_stop(relay), 0);
    txbox_output(f, "dlq", "discard", "--route", "default", "--id", "big", "--yes");
}

static void expect_no_dead_letter(fixture *f, test_process *relay)
{
    wait_until_passed(f);
    wait_for_int(f->db, 0, "SELECT count(*) FROM txbox.parked WHERE state <> 'discarded'");
    assert_lacks(process_log(relay), "message.dead");
    assert_int_equal(process_stop(relay), 0);
}

static void small_messages_that_are_too_large_together_all_go(fixture *f)
{
    enum { COUNT = 300 };
    const char *topic = broker_new_topic(f->broker, 1);
    sql(f->db,
        "SELECT count(txbox.publish('%s', 'k' || n %% 3, repeat('x', 30000), id => n::text)) "
        "FROM generate_series(0, %d) n",
        topic, COUNT - 1);
    fixture_set(f, "TXBOX_KAFKA_OPTION_BATCH_SIZE", "4000000");
    test_process *relay = start_relay(f, "r");
    for (long next[] = {0, 1, 2}, arrived = 0; arrived < COUNT;) {
        long id = strtol(broker_read(f->broker, topic)->id, NULL, 10);
        assert_true(id <= next[id % 3]);
        arrived += id == next[id % 3];
        next[id % 3] += id == next[id % 3] ? 3 : 0;
    }
    expect_no_dead_letter(f, relay);
}

static void cuts_in_the_middle_of_a_large_message_make_no_dead_letter(fixture *f, test_proxy *proxy)
{
    const char *topic = broker_new_topic(f->broker, 1);
    cut_at_mark(proxy, 4);
    publish_marked(f, topic, "unlucky", 500000);
    test_process *relay = start_relay(f, "r");
    assert_string_equal(broker_read(f->broker, topic)->id, "unlucky");
    assert_true(proxy_trap_has_sprung(proxy));
    expect_no_dead_letter(f, relay);
}

static void a_small_message_only_waits(fixture *f, test_proxy *proxy)
{
    flow *others = flow_new(f, 8);
    const char *topic = broker_new_topic(f->broker, 1);
    cut_at_mark(proxy, INT_MAX);
    publish_marked(f, topic, "small", 10);
    flow_publish(others, f->db, 40);
    test_process *relay = start_relay(f, "r");
    flow_expect_all(others);
    wait_for_int(f->db, 1, "SELECT count(*) FROM txbox.parked WHERE reason = 'hangs_up'");
    proxy_remove_trap(proxy);
    assert_string_equal(broker_read(f->broker, topic)->id, "small");
    expect_no_dead_letter(f, relay);
}

/* The checks share a server, which is slow to start. */
static void kafka_that_hangs_up_stops_only_what_it_cannot_take(fixture *f)
{
    f->broker_server = server_start("kafka", LIST("--set", "socket.request.max.bytes=1046528"));
    f->broker = broker_open(f->broker_server->url);
    fixture_set(f, "TXBOX_BROKER_TIMEOUT", "6s");
    a_message_that_is_too_large_is_the_one_dead_letter(f);
    small_messages_that_are_too_large_together_all_go(f);
    test_proxy *proxy = go_through_proxy(f);
    cuts_in_the_middle_of_a_large_message_make_no_dead_letter(f, proxy);
    a_small_message_only_waits(f, proxy);
}

static void rabbitmq_that_hangs_up_stops_only_what_it_cannot_take(fixture *f)
{
    test_proxy *proxy = go_through_proxy(f);
    fixture_set(f, "TXBOX_BROKER_TIMEOUT", "6s");
    cut_at_mark(proxy, INT_MAX);
    a_message_that_is_too_large_is_the_one_dead_letter(f);
    cuts_in_the_middle_of_a_large_message_make_no_dead_letter(f, proxy);
    a_small_message_only_waits(f, proxy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        database_test(kafka_that_hangs_up_stops_only_what_it_cannot_take),
        rabbitmq_test(rabbitmq_that_hangs_up_stops_only_what_it_cannot_take),
    };
    return run_fixture_tests(tests);
}
