/* What core/broker/sink.h promises, on both brokers. */
#include "tests/broker/harness.h"

static void every_message_is_reported_once_and_arrives(fixture *f)
{
    enum { COUNT = 3000 };
    const char *topic = broker_new_topic(f->broker, 4);
    txbox_message **messages = numbered(topic, NULL, COUNT);
    for (size_t i = 0; i < COUNT; i += 2)
        messages[i]->key = messages[i]->id;
    txbox_sink *sink = open_sink(settings_for(f, NULL));
    const txbox_report *reports = send_all(sink, messages, COUNT);
    for (size_t i = 0; i < COUNT; i++)
        if (reports[i].verdict != TXBOX_SENT_STORED)
            store(sink, messages[i]);

    bool *seen = test_memory(COUNT);
    for (size_t distinct = 0; distinct < COUNT;) {
        bool *flag = &seen[strtol(broker_read(f->broker, topic)->id, NULL, 10)];
        distinct += !*flag;
        *flag = true;
    }
}

static void one_key_arrives_in_order(fixture *f)
{
    enum { COUNT = 300 };
    const char *topic = broker_new_topic(f->broker, 4);
    txbox_sink *sink = open_sink(settings_for(f, NULL));
    assert_int_equal(send_in_order(sink, numbered(topic, "k", COUNT), COUNT, &(txbox_report){0}),
                     COUNT);
    for (long next = 0; next < COUNT;) {
        long id = strtol(broker_read(f->broker, topic)->id, NULL, 10);
        assert_true(id <= next);
        next += id == next;
    }
}

static void the_largest_payload_passes(fixture *f)
{
    const char *topic = broker_new_topic(f->broker, 1), *payload = filler(TXBOX_PAYLOAD_MAX);
    txbox_sink *sink = open_sink(settings_for(f, NULL));
    store(sink, message_of(topic, "k", "1", payload));
    const test_message *read = broker_read(f->broker, topic);
    assert_int_equal(read->size, TXBOX_PAYLOAD_MAX);
    assert_true(memcmp(read->body, payload, TXBOX_PAYLOAD_MAX) == 0);
}

static void a_missing_destination_blocks_only_itself_and_clears(fixture *f)
{
    const char *present = broker_new_topic(f->broker, 1), *missing = unique_name("missing");
    txbox_sink *sink = open_sink(settings_for(f, NULL));
    txbox_message *early = message_of(missing, "k", "early", "body");
    txbox_report report = verdict_on(sink, early);
    assert_int_equal(report.verdict, TXBOX_SENT_BLOCKED);
    assert_true(*report.reason != '\0' && *report.error != '\0');
    store(sink, message_of(present, "k", "1", "body"));

    broker_create_topic(f->broker, missing, 1, NULL);
    wait_until(verdict_on(sink, early).verdict == TXBOX_SENT_STORED);
    assert_string_equal(broker_read(f->broker, missing)->id, "early");
}

static void an_impossible_topic_is_refused_and_harms_nothing(fixture *f)
{
    const char *topic = broker_new_topic(f->broker, 1);
    txbox_sink *sink = open_sink(settings_for(f, NULL));
    assert_int_equal(verdict_on(sink, message_of(filler(256), "k", "1", "body")).verdict,
                     TXBOX_SENT_REFUSED);
    store(sink, message_of(topic, "k", "2", "body"));
}

static void a_sink_fills_up_and_closes_with_messages_pending(fixture *f)
{
    const char *topic = broker_new_topic(f->broker, 1);
    txbox_message *msg = message_of(topic, NULL, "1", filler(1024 * 1024));
    txbox_sink *sink = open_sink(settings_for(f, NULL));
    int accepted = 0;
    while (txbox_sink_send(sink, msg, msg).verdict == TXBOX_SENT_PENDING)
        assert_true(++accepted <= 64);
    assert_int_equal(txbox_sink_send(sink, msg, msg).verdict, TXBOX_SENT_FULL);
}

static void an_idle_sink_outlasts_its_timeout(fixture *f)
{
    txbox_sink *sink = open_sink(settings_for(f, LIST("broker.timeout", "5s")));
    for (int64_t until_ms = now_ms() + 6000; now_ms() < until_ms;)
        must(txbox_sink_poll(sink, 200000, NULL, 0, &(size_t){0}, &err));
}

static void no_broker_is_an_outage(fixture *f)
{
    const char *url = url_with_port(f->broker->url, free_port());
    const txbox_settings *settings = settings_for(f, LIST("broker.url", url));
    assert_true(txbox_is_outage(sink_refusal(settings).code));
    assert_true(txbox_is_outage(reader_refusal(settings, "nobody", "topic").code));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        on_both_brokers(every_message_is_reported_once_and_arrives, 0),
        on_both_brokers(one_key_arrives_in_order, 0),
        on_both_brokers(the_largest_payload_passes, 0),
        on_both_brokers(a_missing_destination_blocks_only_itself_and_clears, 0),
        on_both_brokers(an_impossible_topic_is_refused_and_harms_nothing, 0),
        on_both_brokers(a_sink_fills_up_and_closes_with_messages_pending, 0),
        on_both_brokers(an_idle_sink_outlasts_its_timeout, 0),
        on_both_brokers(no_broker_is_an_outage, 0),
    };
    return run_fixture_tests(tests);
}
