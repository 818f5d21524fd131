/* What core/broker/source.h promises, on both brokers. */
#include "tests/broker/harness.h"

typedef struct {
    const txbox_settings *settings;
    const char *consumer, *topic;
    reader *reader;
} stage;

static stage begin(fixture *f)
{
    stage s = {settings_for(f, NULL), broker_new_consumer(f->broker),
               broker_new_consumer_topic(f->broker, 1)};
    s.reader = open_reader(s.settings, s.consumer, s.topic);
    return s;
}

static void reopen(stage *s)
{
    close_reader(s->reader);
    s->reader = open_reader(s->settings, s->consumer, s->topic);
}

static void free_buffer(void *buffer)
{
    txbox_buffer_free(buffer);
}

static void a_message_comes_back_byte_for_byte(fixture *f)
{
    stage s = begin(f);
    txbox_buffer *headers = test_memory(sizeof *headers);
    defer(free_buffer, headers);
    txbox_bytes odd = {"a\0\xff\n", 4};
    /* By name, because RabbitMQ sorts them whenever it adds one of its own. */
    txbox_headers_add(headers, txbox_bytes_of("odd"), odd);
    txbox_headers_add(headers, txbox_bytes_of("traceparent"), txbox_bytes_of("00-ab-cd-01"));
    txbox_message *sent = message_of(s.topic, NULL, "id-é", NULL);
    sent->key = sent->payload = odd;
    sent->type = txbox_bytes_of("order.placed");
    sent->headers = txbox_buffer_bytes(headers);
    sent->published_at_us = INT64_C(1600000000) * 1000000;
    store(open_sink(s.settings), sent);

    const txbox_message *got = receive(s.reader).message;
    assert_true(txbox_bytes_equal(got->topic, sent->topic));
    assert_true(txbox_bytes_equal(got->key, sent->key));
    assert_true(txbox_bytes_equal(got->id, sent->id));
    assert_true(txbox_bytes_equal(got->type, sent->type));
    assert_true(txbox_bytes_equal(got->headers, sent->headers));
    assert_true(txbox_bytes_equal(got->payload, sent->payload));
    assert_int_equal(got->published_at_us, sent->published_at_us);
}

static void absent_and_empty_stay_different(fixture *f)
{
    stage s = begin(f);
    txbox_sink *sink = open_sink(s.settings);
    for (int empty = 0; empty < 2; empty++) {
        const char *value = empty ? "" : NULL;
        const char *id = textf("%d", empty);
        store(sink, message_of(s.topic, value, id, value));
        const txbox_message *got;
        wait_until(txbox_bytes_are((got = receive(s.reader).message)->id, id));
        assert_true(txbox_bytes_are(got->key, value));
        assert_true(txbox_bytes_are(got->payload, value));
        assert_null(got->type.data);
    }
}

static void the_largest_payload_is_received(fixture *f)
{
    stage s = begin(f);
    const char *payload = filler(TXBOX_PAYLOAD_MAX);
    broker_publish(f->broker, .topic = s.topic, .id = "1", .body = payload);
    assert_true(txbox_bytes_are(receive(s.reader).message->payload, payload));
}

static void what_was_acked_does_not_come_again(fixture *f)
{
    stage s = begin(f);
    publish_numbers(f, s.topic, 0, 3);
    txbox_receipt receipts[] = {expect(s.reader, 0), expect(s.reader, 1), expect(s.reader, 2)};
    for (int i = 2; i >= 0; i--)
        txbox_source_ack(s.reader->source, receipts[i]);
    reopen(&s);
    publish_numbers(f, s.topic, 3, 1);
    expect(s.reader, 3);
}

static void a_later_ack_does_not_cover_an_earlier_delivery(fixture *f)
{
    stage s = begin(f);
    publish_numbers(f, s.topic, 0, 4);
    txbox_source_ack(s.reader->source, expect(s.reader, 0));
    expect(s.reader, 1);
    expect(s.reader, 2);
    txbox_source_ack(s.reader->source, expect(s.reader, 3));
    idle(s.reader, 300);
    reopen(&s);
    expect(s.reader, 1);
    expect(s.reader, 2);
}

static void a_receipt_from_an_earlier_source_acks_nothing(fixture *f)
{
    stage s = begin(f);
    publish_numbers(f, s.topic, 0, 1);
    txbox_receipt stale = expect(s.reader, 0);
    reopen(&s);
    expect(s.reader, 0);
    txbox_source_ack(s.reader->source, stale);
    reopen(&s);
    expect(s.reader, 0);
}

static void with_no_room_nothing_is_lost_and_the_backlog_shows(fixture *f)
{
    stage s = begin(f);
    publish_numbers(f, s.topic, 0, 50);
    txbox_source_ack(s.reader->source, expect(s.reader, 0));
    wait_until((idle(s.reader, 20), txbox_source_backlog(s.reader->source) == 49));
    for (int i = 1; i < 50; i++)
        txbox_source_ack(s.reader->source, expect(s.reader, i));
    wait_until((idle(s.reader, 20), txbox_source_backlog(s.reader->source) == 0));
}

static void a_topic_that_appears_later_is_picked_up(fixture *f)
{
    const char *topic = unique_name("later");
    reader *r = open_reader(settings_for(f, NULL), broker_new_consumer(f->broker), topic);
    assert_null(try_receive(r, 300).message);
    broker_create_topic(f->broker, topic, 1, NULL);
    publish_numbers(f, topic, 0, 1);
    expect(r, 0);
}

static void a_wake_ends_the_wait(fixture *f)
{
    txbox_waker waker;
    txbox_waker_init(&waker);
    const char *topic = broker_new_consumer_topic(f->broker, 1);
    txbox_subscription subscription = {broker_new_consumer(f->broker), &topic, 1, .waker = &waker};
    reader r = {0};
    must(txbox_source_open(&r.source, settings_for(f, NULL), &subscription, &err));

    txbox_waker_wake(&waker);
    int64_t started_ms = now_ms();
    idle(&r, WAIT_LIMIT_S * 1000);
    assert_true(now_ms() - started_ms < WAIT_LIMIT_S * 1000);
    assert_false(txbox_waker_sleep_us(&waker, 0));
    close_reader(&r);
    txbox_waker_destroy(&waker);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        on_both_brokers(a_message_comes_back_byte_for_byte, 0),
        on_both_brokers(absent_and_empty_stay_different, 0),
        on_both_brokers(the_largest_payload_is_received, 0),
        on_both_brokers(what_was_acked_does_not_come_again, 0),
        on_both_brokers(a_later_ack_does_not_cover_an_earlier_delivery, 0),
        on_both_brokers(a_receipt_from_an_earlier_source_acks_nothing, 0),
        on_both_brokers(with_no_room_nothing_is_lost_and_the_backlog_shows, 0),
        on_both_brokers(a_topic_that_appears_later_is_picked_up, 0),
        on_both_brokers(a_wake_ends_the_wait, 0),
    };
    return run_fixture_tests(tests);
}
