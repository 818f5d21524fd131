#include "core/base/clock.h"
#include "tests/broker/harness.h"

enum { LIMIT = 100000 };

static const char *topic_with(fixture *f, int partitions, const char *const *config)
{
    const char *topic = unique_name("topic");
    broker_create_topic(f->broker, topic, partitions, config);
    return topic;
}

/* The message at `culprit` is too large. Everything before it must arrive, and nothing after. */
static void refuse_among(fixture *f, txbox_sink *sink, const char *topic, const char *key,
                         size_t culprit, size_t count, size_t size)
{
    txbox_message **messages = numbered(topic, key, count);
    messages[culprit]->payload = txbox_bytes_of(filler(size));
    txbox_report failure;
    assert_int_equal(send_in_order(sink, messages, count, &failure), culprit);
    assert_verdict(failure, TXBOX_SENT_REFUSED, "too_large");

    store(sink, message_of(topic, key, "end", "body"));
    size_t next = 0;
    for (const test_message *read; strcmp((read = broker_read(f->broker, topic))->id, "end") != 0;)
        if (strcmp(read->key, key) == 0) {
            size_t id = strtoul(read->id, NULL, 10);
            assert_true(id <= next && id < culprit);
            next += id == next;
        }
    assert_int_equal(next, culprit);
}

static const char *small_topic(fixture *f, int partitions)
{
    return topic_with(f, partitions, LIST("max.message.bytes", textf("%d", LIMIT)));
}

/* A message larger than a batch goes alone, with the next batch right behind it. */
static void nothing_overtakes_a_refused_first_batch(fixture *f)
{
    refuse_among(f, open_sink(settings_for(f, NULL)), small_topic(f, 1), "k", 0, 4, 20 * LIMIT);

    const char *topic = small_topic(f, 2);
    txbox_sink *sink = open_sink(settings_for(f, NULL));
    store(sink, message_of(topic, "21", "warm", "body"));
    refuse_among(f, sink, topic, "abc", 0, 4, 20 * LIMIT);
}

static void nothing_overtakes_a_refusal_in_mid_window(fixture *f)
{
    const size_t culprits[] = {1, 2, 3, 7, 500, 1999};
    txbox_sink *sink = open_sink(settings_for(f, NULL));
    for (size_t i = 0; i < sizeof culprits / sizeof *culprits; i++)
        refuse_among(f, sink, small_topic(f, 1), "k", culprits[i], 2000, LIMIT * (i % 2 ? 2 : 20));
}

static void a_hot_key_has_many_pending_again_after_a_refusal(fixture *f)
{
    const char *topic = small_topic(f, 1);
    txbox_sink *sink = open_sink(settings_for(f, NULL));
    txbox_message *msg = message_of(topic, "k", "1", "body");
    wait_until((store(sink, msg), txbox_sink_can_follow(sink, msg)));
    assert_int_equal(verdict_on(sink, message_of(topic, "k", "2", filler(2 * LIMIT))).verdict,
                     TXBOX_SENT_REFUSED);
    assert_false(txbox_sink_can_follow(sink, msg));
    wait_until((store(sink, msg), txbox_sink_can_follow(sink, msg)));
}

static void small_messages_are_not_blamed_for_the_size_of_their_batch(fixture *f)
{
    enum { COUNT = 200 };
    txbox_message **messages = numbered(small_topic(f, 1), "k", COUNT);
    for (size_t i = 0; i < COUNT; i++)
        messages[i]->payload = txbox_bytes_of(filler(LIMIT / 10));
    txbox_sink *sink = open_sink(settings_for(f, NULL));
    assert_int_equal(send_in_order(sink, messages, COUNT, &(txbox_report){0}), COUNT);
}

static void a_compacted_topic_refuses_only_what_has_no_key(fixture *f)
{
    const char *topic = topic_with(f, 1, LIST("cleanup.policy", "compact"));
    txbox_sink *sink = open_sink(settings_for(f, NULL));
    txbox_report report = verdict_on(sink, message_of(topic, NULL, "1", "body"));
    assert_verdict(report, TXBOX_SENT_REFUSED, "invalid");
    store(sink, message_of(topic, "k", "2", NULL));
    assert_null(broker_read(f->broker, topic)->body);
}

/* Passes over repeats of earlier messages, which have other ids. */
static const test_message *store_and_read(fixture *f, txbox_sink *sink, txbox_message *msg)
{
    store(sink, msg);
    const test_message *read;
    wait_until(txbox_bytes_are(msg->id, (read = broker_read(f->broker, msg->topic.data))->id));
    return read;
}

/* Kafka's own Utils.murmur2 gives these keys the hashes -973932308, -790332482 and 479470107. */
static void keys_are_placed_as_the_java_client_places_them(fixture *f)
{
    const char *const keys[] = {"21", "foobar", "abc"};
    const int32_t hashes[] = {-973932308, -790332482, 479470107};
    const char *topic = broker_new_topic(f->broker, 7);
    txbox_sink *sink = open_sink(settings_for(f, NULL));
    for (size_t i = 0; i < 6; i++) {
        txbox_message *msg = message_of(topic, keys[i % 3], textf("%zu", i), "body");
        assert_int_equal(store_and_read(f, sink, msg)->partition, (hashes[i % 3] & INT32_MAX) % 7);
    }
}

static void messages_without_a_key_are_spread(fixture *f)
{
    const char *topic = broker_new_topic(f->broker, 3);
    txbox_sink *sink = open_sink(settings_for(f, NULL));
    for (int used = 0, sent = 0; used != 7; sent++) {
        assert_true(sent < 200);
        store(sink, message_of(topic, NULL, "1", "body"));
        used |= 1 << broker_read(f->broker, topic)->partition;
    }
}

/* Returns the header that carries the time when the record's timestamp does not. */
static const char *send_aged(fixture *f, const char *topic, int64_t published_ms)
{
    txbox_message *msg = message_of(topic, "k", unique_name("id"), "body");
    msg->published_at_us = published_ms * 1000;
    txbox_sink *sink = open_sink(settings_for(f, NULL));
    return message_header(store_and_read(f, sink, msg), "txbox-published-at");
}

static void the_timestamp_is_the_time_of_publishing_only_where_that_is_safe(fixture *f)
{
    int64_t now = txbox_wall_us() / 1000, day = 24 * 3600 * 1000;
    const char *topic = broker_new_topic(f->broker, 1);
    assert_null(send_aged(f, topic, now - 5000));
    reader *r = open_reader(settings_for(f, NULL), broker_new_consumer(f->broker), topic);
    assert_int_equal(receive(r).message->published_at_us, (now - 5000) * 1000);
    assert_string_equal(send_aged(f, topic, now - 30 * day), textf("%jd", now - 30 * day));
    assert_null(send_aged(f, topic, now + day));

    topic = topic_with(f, 1, LIST("message.timestamp.before.max.ms", "20000"));
    assert_non_null(send_aged(f, topic, txbox_wall_us() / 1000 - 30000));
}

static void a_deleted_topic_blocks_until_it_is_made_again(fixture *f)
{
    const char *topic = broker_new_topic(f->broker, 1);
    txbox_sink *sink = open_sink(settings_for(f, NULL));
    txbox_message *msg = message_of(topic, "k", "1", "body");
    store(sink, msg);
    broker_delete_topic(f->broker, topic);
    txbox_report report;
    wait_until((report = verdict_on(sink, msg)).verdict != TXBOX_SENT_STORED);
    assert_verdict(report, TXBOX_SENT_BLOCKED, "missing_topic");

    broker_create_topic(f->broker, topic, 3, NULL);
    wait_until(verdict_on(sink, msg).verdict == TXBOX_SENT_STORED);
    assert_int_equal(broker_count(f->broker, topic), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        test_with(nothing_overtakes_a_refused_first_batch, KAFKA),
        test_with(nothing_overtakes_a_refusal_in_mid_window, KAFKA),
        test_with(a_hot_key_has_many_pending_again_after_a_refusal, KAFKA),
        test_with(small_messages_are_not_blamed_for_the_size_of_their_batch, KAFKA),
        test_with(a_compacted_topic_refuses_only_what_has_no_key, KAFKA),
        test_with(keys_are_placed_as_the_java_client_places_them, KAFKA),
        test_with(messages_without_a_key_are_spread, KAFKA),
        test_with(the_timestamp_is_the_time_of_publishing_only_where_that_is_safe, KAFKA),
        test_with(a_deleted_topic_blocks_until_it_is_made_again, KAFKA),
    };
    return run_fixture_tests(tests);
}
