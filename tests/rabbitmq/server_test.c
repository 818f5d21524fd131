/* What depends on how the broker is set up. The checks share a server, which is slow to start. */
#include "tests/rabbitmq/harness.h"

static void a_message_over_the_brokers_limit_is_found_among_its_neighbours(fixture *f)
{
    enum { COUNT = 5, CULPRIT = 2, LIMIT = 16 * 1024 * 1024 };
    reader *r = open_reader(settings_for(f, NULL), "billing", "orders");
    txbox_sink *sink = open_sink(settings_for(f, NULL));
    txbox_message *messages[COUNT];
    for (int i = 0; i < COUNT; i++)
        messages[i] = message_of("orders", NULL, "id", i == CULPRIT ? filler(LIMIT + 1) : "x");

    const txbox_report *reports = send_all(sink, messages, COUNT);
    for (int i = 0; i < COUNT; i++) {
        txbox_report report =
            reports[i].verdict == TXBOX_SENT_SUSPECT ? send_one(sink, messages[i]) : reports[i];
        assert_int_equal(report.verdict, i == CULPRIT ? TXBOX_SENT_REFUSED : TXBOX_SENT_STORED);
        if (i == CULPRIT)
            assert_string_equal(report.reason, "too_large");
    }

    txbox_message *largest = message_of("orders", "key", "largest", filler(LIMIT));
    store(sink, largest);
    const txbox_message *msg;
    while (!txbox_bytes_are((msg = receive(r).message)->id, "largest"))
        assert_string_equal(msg->payload.data, "x");
    assert_true(txbox_bytes_equal(msg->payload, largest->payload));
}

static void permit(const fixture *f, const char *write)
{
    manage(f, "permissions/%2F/app",
           textf("{\"configure\":\"^$\",\"write\":\"%s\",\"read\":\"^inbox$\"}", write));
}

static void a_user_who_may_declare_nothing_uses_what_exists(fixture *f)
{
    declare_queue(f, "inbox", "#", amqp_empty_table);
    manage(f, "users/app", "{\"password\":\"p@ss/é\",\"tags\":\"\"}");
    permit(f, "^$");
    const char *url = url_with_user(f->broker->url, "app:p%40ss%2F%C3%A9");
    const txbox_settings *defaults = settings_for(f, LIST("broker.url", url));
    const txbox_settings *as_it_is = settings_for(
        f, LIST("broker.url", url, "rabbitmq.declare", "false", "rabbitmq.queue", "inbox"));

    assert_contains(reader_refusal(defaults, "billing", "orders").text, "rabbitmq.declare=false");
    reader *r = open_reader(as_it_is, "billing", "orders");
    txbox_sink *sink = open_sink(as_it_is);
    txbox_message *order = message_of("orders", "a", "1", "x");
    assert_verdict(send_one(sink, order), TXBOX_SENT_BLOCKED, "forbidden");
    permit(f, ".*");
    wait_until(send_one(sink, order).verdict == TXBOX_SENT_STORED);
    assert_string_equal(receive(r).message->id.data, "1");
    store(open_sink(defaults), order);

    /* A topic permission blocks only its own topic. */
    manage(
        f, "topic-permissions/%2F/app",
        textf("{\"exchange\":\"%s\",\"write\":\"^orders$\",\"read\":\".*\"}", f->broker->exchange));
    txbox_message *pair[] = {message_of("refunds", "a", "2", "x"), order};
    const txbox_report *reports = send_all(sink, pair, 2);
    assert_int_equal(reports[0].verdict, TXBOX_SENT_SUSPECT);
    assert_int_equal(reports[1].verdict, TXBOX_SENT_SUSPECT);
    assert_verdict(send_one(sink, pair[0]), TXBOX_SENT_BLOCKED, "forbidden");
    store(sink, order);
}

static const txbox_settings *as_user(const fixture *f, const char *user, const char *names)
{
    manage(f, textf("users/%s", user), "{\"password\":\"secret\",\"tags\":\"\"}");
    manage(f, textf("permissions/%%2F/%s", user),
           textf("{\"configure\":\"%s\",\"write\":\"%s\",\"read\":\"%s\"}", names, names, names));
    return settings_for(f,
                        LIST("broker.url", url_with_user(f->broker->url, textf("%s:secret", user)),
                             "rabbitmq.exchange", "txbox"));
}

static void messages_flow_with_no_more_than_the_exchange_and_the_queue(fixture *f)
{
    const txbox_settings *narrow = as_user(f, "narrow", "^(txbox|mailer)$");
    reader *r = open_as_holder(narrow, "mailer", "first", &(txbox_error){0});
    assert_non_null(r);
    txbox_sink *sink = open_sink(narrow);
    number_streams(sink);
    const char *log = server_file(f->broker_server, "rabbitmq.log");
    wait_until(!hears(r, sink, &(txbox_announcement){0}) &&
               count_occurrences(read_file(log), "exchange 'txbox.streams'") >= 3);
    store(sink, message_of("orders", "a", "1", "x"));
    expect(r, 1);
}

static void the_documented_permissions_are_enough(fixture *f)
{
    const txbox_settings *consumer =
        as_user(f, "consumer", "^(txbox(\\\\.streams)?|search(\\\\..*)?)$");
    txbox_error err;
    reader *r = open_as_holder(consumer, "search", "first", &err);
    assert_non_null(r);
    assert_null(open_as_holder(consumer, "search", "second", &err));
    assert_contains(err.text, "belongs to database first on db1:5432,");
    txbox_sink *sink = open_sink(as_user(f, "relay", "^txbox(\\\\.streams)?$"));
    number_streams(sink);
    wait_until(hears(r, sink, &(txbox_announcement){0}));
}

static void a_strict_broker_refuses_only_what_it_must(fixture *f)
{
    test_server *server =
        use_private_broker(f, LIST("--plugins", "rabbitmq_management", "--set",
                                   "max_message_size=16777216")); /* RabbitMQ 4's default */
    a_user_who_may_declare_nothing_uses_what_exists(f);
    messages_flow_with_no_more_than_the_exchange_and_the_queue(f);
    the_documented_permissions_are_enough(f);
    f->broker = broker_open(server->url); /* for an exchange of its own */
    a_message_over_the_brokers_limit_is_found_among_its_neighbours(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {plain_test(a_strict_broker_refuses_only_what_it_must)};
    return run_fixture_tests(tests);
}
