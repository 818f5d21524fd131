#include "core/broker/rabbitmq/address.h"
#include "tests/rabbitmq/harness.h"

static const char *understood(const fixture *f, const char *url)
{
    txbox_address address;
    must(txbox_address_parse(&address, settings_for(f, LIST("broker.url", url)), &err));
    const char *text =
        textf("%s|%s|%s|%s", address.tls ? "tls" : "tcp", address.user != NULL ? address.user : "-",
              address.password != NULL ? address.password : "-", address.vhost);
    for (size_t i = 0; i < address.host_count; i++)
        text = textf("%s|%s %d", text, address.hosts[i].name, address.hosts[i].port);
    txbox_address_free(&address);
    return text;
}

static void urls_are_read_as_people_write_them(fixture *f)
{
    static const char *const cases[][2] = {
        {"amqp://mq", "tcp|-|-|/|mq 5672"},
        {"amqp://mq/", "tcp|-|-|/|mq 5672"},
        {"amqp://mq//", "tcp|-|-|/|mq 5672"},
        {"amqp://mq/%2f", "tcp|-|-|/|mq 5672"},
        {"AMQPS://app@mq/shop", "tls|app|-|shop|mq 5671"},
        {"amqp://app:p%40%2F%25+%C3%A9@mq:1/caf%C3%A9", "tcp|app|p@/%+é|café|mq 1"},
        {"amqp://app:p@s:s?#,@mq", "tcp|app|p@s:s?#,|/|mq 5672"},
        {"amqp://a:b@one:1,two, [::1]:3,[::1]/v", "tcp|a|b|v|one 1|two 5672|::1 3|::1 5672"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_string_equal(understood(f, cases[i][0]), cases[i][1]);
}

static void a_malformed_url_is_refused_without_showing_its_password(fixture *f)
{
    static const char *const cases[][2] = {
        {"amqp://app:secret", "port"},         {"amqp://app:secret@", "host"},
        {"amqp://app:secret@mq,", "host"},     {"amqp://app:secret@mq:65536", "port"},
        {"amqp://app:secret@mq:", "port"},     {"amqp://app:secret@[::1", "IPv6"},
        {"amqp://app:secret/@mq", "%2F"},      {"amqp://app:secret%@mq", "%25"},
        {"amqp://app:secret%00@mq", "escape"}, {"amqp://app:secret@mq/?heartbeat=5", "parameters"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        txbox_error err;
        assert_int_equal(
            txbox_broker_check_settings(settings_for(f, LIST("broker.url", cases[i][0])), &err),
            TXBOX_INVALID);
        assert_contains(err.text, cases[i][1]);
        assert_lacks(err.text, "secret");
    }
}

static void a_wrong_password_or_vhost_is_named_as_the_cause(fixture *f)
{
    const char *url = url_with_user(f->broker->url, "guest:secret");
    txbox_error err = sink_refusal(settings_for(f, LIST("broker.url", url)));
    assert_contains(err.text, "ACCESS_REFUSED");
    assert_lacks(err.text, "secret");
    url = url_with_path(f->broker->url, "nowhere");
    assert_contains(sink_refusal(settings_for(f, LIST("broker.url", url))).text, "nowhere");
}

static void the_password_can_be_given_apart_from_the_url(fixture *f)
{
    const char *url = textf("amqp://%s/", url_hosts(f->broker->url));
    const char *file = scratch_file("password", "guest\r\n");
    open_sink(settings_for(
        f, LIST("broker.url", url, "broker.user", "guest", "broker.password_file", file)));
    sink_refusal(settings_for(f, LIST("broker.url", url, "broker.password", "wrong")));
}

static void dead_and_silent_hosts_are_passed_over(fixture *f)
{
    test_proxy *silent = proxy_to(f->broker->url);
    proxy_silence(silent);
    const char *hosts = textf("127.0.0.1:%d,127.0.0.1:%d,localhost:%d", free_port(), silent->port,
                              url_port(f->broker->url));
    const txbox_settings *settings = settings_for(
        f, LIST("broker.url", url_with_hosts(f->broker->url, hosts), "broker.timeout", "6s"));
    wait_until((open_sink(settings), proxy_connections(silent) > 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plain_test(urls_are_read_as_people_write_them),
        plain_test(a_malformed_url_is_refused_without_showing_its_password),
        test_with(a_wrong_password_or_vhost_is_named_as_the_cause, RABBITMQ),
        test_with(the_password_can_be_given_apart_from_the_url, RABBITMQ),
        test_with(dead_and_silent_hosts_are_passed_over, RABBITMQ),
    };
    return run_fixture_tests(tests);
}
