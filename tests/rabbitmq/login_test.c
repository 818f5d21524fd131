#include "tests/rabbitmq/harness.h"

static void the_default_vhost_can_be_written_in_any_of_its_ways(fixture *f)
{
    for (const char *const *path = LIST("", "/", "//", "/%2f", "/%2F"); *path != NULL; path++) {
        const char *url = textf("AMQP://gu%%65st:guest@%s%s", url_hosts(f->broker->url), *path);
        open_sink(settings_for(f, LIST("broker.url", url)));
    }
}

static void a_url_that_cannot_serve_is_refused_without_showing_its_password(fixture *f)
{
    const char *const cases[][2] = {
        {"amqp://app:secret", "port"},
        {"amqp://app:secret@mq/team@shop", "%40"},
        {"amqp://mq/team@shop", "%40"}, /* broker.password would go to the host shop */
        {"amqp://app:secret@mq/?heartbeat=5", "parameters"},
        {textf("amqp://app:secret@mq/%s", filler(256)), "too long"},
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
        f, LIST("broker.url", url_with_hosts(f->broker->url, hosts), "broker.timeout", "12s"));
    wait_until((open_sink(settings), proxy_connections(silent) > 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        test_with(the_default_vhost_can_be_written_in_any_of_its_ways, RABBITMQ),
        plain_test(a_url_that_cannot_serve_is_refused_without_showing_its_password),
        test_with(a_wrong_password_or_vhost_is_named_as_the_cause, RABBITMQ),
        test_with(the_password_can_be_given_apart_from_the_url, RABBITMQ),
        test_with(dead_and_silent_hosts_are_passed_over, RABBITMQ),
    };
    return run_fixture_tests(tests);
}
