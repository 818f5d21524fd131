#include "tests/rabbitmq/harness.h"

static txbox_bytes one_header(const char *name, const char *value)
{
    txbox_buffer packed = {0};
    txbox_headers_add(&packed, txbox_bytes_of(name), txbox_bytes_of(value));
    defer(free, packed.data);
    return txbox_buffer_bytes(&packed);
}

static void a_message_is_on_the_wire_as_documented(fixture *f)
{
    const char *topic = broker_new_topic(f->broker, 1);
    txbox_message *msg = message_of(topic, "order-42", "m1", "{}");
    msg->type = txbox_bytes_of("placed");
    msg->headers = one_header("content-type", "application/json");
    store(open_sink(settings_for(f, NULL)), msg);

    const test_message *seen = broker_read(f->broker, topic);
    assert_string_equal(seen->key, "order-42");
    assert_string_equal(seen->id, "m1");
    assert_string_equal(seen->type, "placed");
    assert_string_equal(seen->body, "{}");
    assert_string_equal(seen->content_type, "application/json");
    assert_true(seen->persistent);
}

static void returns_are_told_apart_from_stored_messages_with_the_same_id(fixture *f)
{
    enum { COUNT = 20000 }; /* more than can be pending at once */
    const char *topic = broker_new_topic(f->broker, 1);
    txbox_message **messages = test_memory(COUNT * sizeof *messages);
    for (int i = 0; i < COUNT; i++)
        messages[i] = message_of(i % 3 == 0 ? "unbound" : topic, NULL, "same", i % 2 ? "" : NULL);

    const txbox_report *reports = send_all(open_sink(settings_for(f, NULL)), messages, COUNT);
    for (int i = 0; i < COUNT; i++)
        assert_int_equal(reports[i].verdict, i % 3 == 0 ? TXBOX_SENT_BLOCKED : TXBOX_SENT_STORED);
    assert_int_equal(broker_count(f->broker, topic), COUNT * 2 / 3);
}

static void an_unroutable_message_is_blocked_until_a_queue_is_bound(fixture *f)
{
    txbox_sink *sink = open_sink(settings_for(f, NULL));
    txbox_message *msg = message_of("orders", "a", "1", filler(300000));
    assert_verdict(send_one(sink, msg), TXBOX_SENT_BLOCKED, "unroutable");
    broker_create_topic(f->broker, "orders", 1, NULL);
    store(sink, msg);
}

static void a_full_queue_blocks_until_it_has_room(fixture *f)
{
    broker_create_topic(f->broker, "orders", 1,
                        LIST("x-max-length", "1", "x-overflow", "reject-publish"));
    txbox_sink *sink = open_sink(settings_for(f, NULL));
    store(sink, message_of("orders", "a", "1", "x"));
    txbox_message *second = message_of("orders", "a", "2", "x");
    assert_verdict(send_one(sink, second), TXBOX_SENT_BLOCKED, "queue_full");
    broker_read(f->broker, "orders");
    store(sink, second);
}

/* The trap waits for the second new channel, so the first must have carried a message. */
static void a_channel_that_rejects_is_replaced(fixture *f)
{
    static const char channel_open[] = "\0\x14\0\x0a";
    broker_create_topic(f->broker, "orders", 1,
                        LIST("x-max-length", "0", "x-overflow", "reject-publish"));
    test_proxy *proxy = proxy_to(f->broker->url);
    txbox_sink *sink = open_sink(settings_for(f, LIST("broker.url", proxy->url)));
    proxy_set_trap(proxy, (proxy_trap){AT_REQUEST, channel_open, 4, .offset = 7, .skip = 1});

    txbox_message *msg = message_of("orders", "a", "1", "x");
    txbox_error err;
    txbox_report report;
    size_t count = 0;
    test_wait wait = wait_begin(WAIT_LIMIT_S);
    while (txbox_sink_poll(sink, 10000, &report, 1, &count, &err) == TXBOX_OK) {
        if (count > 0)
            assert_verdict(report, TXBOX_SENT_BLOCKED, "queue_full");
        txbox_sink_send(sink, msg, NULL);
        assert_true(wait_goes_on(&wait));
    }
    assert_true(proxy_trap_has_sprung(proxy));
}

static void a_missing_exchange_blocks_until_somebody_declares_it(fixture *f)
{
    txbox_sink *sink = open_sink(settings_for(f, LIST("rabbitmq.declare", "false")));
    txbox_message *messages[] = {message_of("orders", "a", "1", "x"),
                                 message_of("orders", "b", "2", "x")};
    for (int round = 0; round < 3; round++) {
        const txbox_report *reports = send_all(sink, messages, 2);
        assert_verdict(reports[0], TXBOX_SENT_BLOCKED, "missing_exchange");
        assert_verdict(reports[1], TXBOX_SENT_BLOCKED, "missing_exchange");
        assert_contains(reports[1].error, f->broker->exchange);
    }
    broker_create_topic(f->broker, "orders", 1, NULL);
    wait_until(send_one(sink, messages[0]).verdict == TXBOX_SENT_STORED);
}

static void a_deleted_exchange_is_declared_again(fixture *f)
{
    txbox_sink *sink = open_sink(settings_for(f, NULL));
    amqp_exchange_delete(plain_client(f), 1, amqp_cstring_bytes(f->broker->exchange), false);
    txbox_message *msg = message_of("orders", "a", "1", "x");
    assert_verdict(send_one(sink, msg), TXBOX_SENT_BLOCKED, "missing_exchange");
    assert_verdict(send_one(sink, msg), TXBOX_SENT_BLOCKED, "unroutable");
}

static void what_amqp_cannot_carry_is_refused_and_harms_nothing(fixture *f)
{
    const char *topic = broker_new_topic(f->broker, 1), *overlong = filler(256);
    txbox_sink *sink = open_sink(settings_for(f, NULL));
    const txbox_bytes name = txbox_bytes_of(topic);
    txbox_message invalid[] = {
        {.topic = txbox_bytes_of(overlong)},
        {.topic = name, .id = txbox_bytes_of(overlong)},
        {.topic = name, .type = txbox_bytes_of(overlong)},
        {.topic = name, .headers = one_header(overlong, "x")},
        {.topic = name, .headers = one_header("CC", "elsewhere")},
        {.topic = name, .headers = one_header("BCC", "elsewhere")},
        {.topic = name, .headers = one_header("key", "another")},
    };
    for (size_t i = 0; i < sizeof invalid / sizeof *invalid; i++)
        assert_verdict(send_one(sink, &invalid[i]), TXBOX_SENT_REFUSED, "invalid");

    /* Up to the very last byte that fits a frame. */
    txbox_report report;
    size_t size = 128 * 1024;
    while ((report = send_one(sink, message_of(topic, filler(size--), "1", "x"))).verdict !=
           TXBOX_SENT_STORED)
        assert_verdict(report, TXBOX_SENT_REFUSED, "too_large");
    assert_in_range(size, 128 * 1024 - 96, 128 * 1024 - 8);
    assert_int_equal(broker_count(f->broker, topic), 1);
}

static void sending_never_waits_for_a_silent_link(fixture *f)
{
    const char *topic = broker_new_topic(f->broker, 1);
    test_proxy *proxy = proxy_to(f->broker->url);
    txbox_sink *sink =
        open_sink(settings_for(f, LIST("broker.url", proxy->url, "broker.timeout", "3s")));
    proxy_silence(proxy);

    txbox_message *msg = message_of(topic, "a", "1", filler(1024 * 1024));
    size_t accepted = 0;
    txbox_error err;
    do
        accepted += txbox_sink_send(sink, msg, NULL).verdict == TXBOX_SENT_PENDING;
    while (txbox_sink_poll(sink, 10000, &(txbox_report){0}, 1, &(size_t){0}, &err) == TXBOX_OK);
    assert_int_equal(err.code, TXBOX_TIMEOUT);
    assert_in_range(accepted, 1, 64);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        test_with(a_message_is_on_the_wire_as_documented, RABBITMQ),
        test_with(returns_are_told_apart_from_stored_messages_with_the_same_id, RABBITMQ),
        test_with(an_unroutable_message_is_blocked_until_a_queue_is_bound, RABBITMQ),
        test_with(a_full_queue_blocks_until_it_has_room, RABBITMQ),
        test_with(a_channel_that_rejects_is_replaced, RABBITMQ),
        test_with(a_missing_exchange_blocks_until_somebody_declares_it, RABBITMQ),
        test_with(a_deleted_exchange_is_declared_again, RABBITMQ),
        test_with(what_amqp_cannot_carry_is_refused_and_harms_nothing, RABBITMQ),
        test_with(sending_never_waits_for_a_silent_link, RABBITMQ),
    };
    return run_fixture_tests(tests);
}
