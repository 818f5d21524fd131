#include "tests/broker/findings.h"

static void a_default_topic_has_only_its_single_replica_against_it(fixture *f)
{
    const char *topic = broker_new_topic(f->broker, 3);
    const char *found = findings_on(settings_for(f, NULL), LIST(topic));
    assert_contains(found, "ok librdkafka: version 2.");
    assert_contains(found, "ok broker: connected");
    assert_contains(found, textf("ok topic %s: partitions: 3", topic));
    assert_contains(found, "one replica");
    assert_int_equal(count_occurrences(found, "warning "), 1);
    assert_lacks(found, "problem ");
}

static void settings_that_would_undo_a_promise_are_named(fixture *f)
{
    const char *const cases[][4] = {
        {"retention.ms", "-1", "warning", "it keeps records for longer than the 15.0 days"},
        {"retention.ms", "7200000", "warning", "it keeps records for only 120 minutes"},
        {"retention.ms", "60000", "problem", "it keeps records for only 1 minutes"},
        {"retention.bytes", "1000000", "warning", "it keeps only 1000000 bytes"},
        {"cleanup.policy", "compact", "warning", "it is compacted"},
        {"unclean.leader.election.enable", "true", "problem", "unclean leader election"},
        {"max.message.bytes", "10000", "warning", "max.message.bytes is 10000"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const char *topic = unique_name("risky");
        broker_create_topic(f->broker, topic, 1, LIST(cases[i][0], cases[i][1]));
        assert_contains(findings_on(settings_for(f, NULL), LIST(topic)),
                        textf("%s topic %s: %s", cases[i][2], topic, cases[i][3]));
    }
}

static void a_missing_topic_or_broker_is_a_problem(fixture *f)
{
    const char *topic = unique_name("missing");
    const char *found = findings_on(settings_for(f, NULL), LIST(topic, "no spaces"));
    assert_contains(found, textf("problem topic %s: it does not exist", topic));
    assert_contains(found, "problem topic no spaces: a Kafka topic's name is");

    const char *nowhere = url_with_port(f->broker->url, free_port());
    found = findings_on(settings_for(f, LIST("broker.url", nowhere)), NULL);
    assert_contains(found, "problem broker: ");
    assert_contains(found, "Connection refused");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        test_with(a_default_topic_has_only_its_single_replica_against_it, KAFKA),
        test_with(settings_that_would_undo_a_promise_are_named, KAFKA),
        test_with(a_missing_topic_or_broker_is_a_problem, KAFKA),
    };
    return run_fixture_tests(tests);
}
