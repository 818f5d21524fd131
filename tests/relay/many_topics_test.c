/* More topics than a broker's client can keep, or than the relay probes at once. */
#include "flow.h"

static void ten_thousand_blocked_topics_hold_up_nothing_else(fixture *f)
{
    enum { TOPICS = 10000 };
    flow *sound = flow_new(f, 5);
    const char *prefix = unique_name("missing");
    sql(f->db,
        "SELECT count(txbox.publish('%s_' || (n + 10000), 'k', 'body')) "
        "FROM generate_series(1, %d) n",
        prefix, TOPICS);
    flow_publish(sound, f->db, 1);
    test_process *relay = start_relay(f, "r");
    flow_expect_all(sound);
    wait_for_parked(f, "blocked", TOPICS);

    /* A new term probes from the first topic, so the turn of this one comes in a few rounds. */
    assert_int_equal(process_stop(relay), 0);
    const char *late = textf("%s_10500", prefix);
    broker_create_topic(f->broker, late, 1, NULL);
    relay = start_relay(f, "r");
    flow_publish(sound, f->db, 1000);
    flow_expect_all(sound);
    assert_string_equal(broker_read(f->broker, late)->body, "body");
    wait_for_parked(f, "%", TOPICS - 1);
    assert_int_equal(process_stop(relay), 0);
}

static const char *probe_two_after(fixture *f, const char *topic)
{
    return sql_text(f->db,
                    "SELECT convert_from(txbox.probe_topics(route, token, '%s', 2), 'UTF8') "
                    "FROM txbox.term",
                    topic);
}

static void blocked_topics_take_turns_to_be_probed(fixture *f)
{
    sql(f->db, "SELECT txbox.publish('absent_' || n, 'k', 'body') FROM generate_series(1, 3) n");
    test_process *relay = start_relay(f, "r");
    wait_for_parked(f, "blocked", 3);
    assert_int_equal(process_stop(relay), 0);
    sql(f->db, "UPDATE txbox.parked SET due_at = now() + interval '1 hour'");

    assert_string_equal(probe_two_after(f, ""), "absent_2");
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.parked WHERE due_at <= now()"), 2);
    assert_string_equal(probe_two_after(f, "absent_2"), "");
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.parked WHERE due_at <= now()"), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        broker_test(ten_thousand_blocked_topics_hold_up_nothing_else),
        rabbitmq_test(blocked_topics_take_turns_to_be_probed),
    };
    return run_fixture_tests(tests);
}
