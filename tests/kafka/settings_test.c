#include "core/broker/kafka/config.h"
#include "tests/broker/harness.h"

#define URL "broker.url"

static const char *property(fixture *f, const char *const *settings, const char *name)
{
    rd_kafka_conf_t *conf;
    must(txbox_kafka_config(&conf, settings_for(f, settings), TXBOX_KAFKA_FAST_PRODUCER, &err));
    size_t size = 256;
    char *value = test_memory(size);
    rd_kafka_conf_get(conf, name, value, &size);
    rd_kafka_conf_destroy(conf);
    return value;
}

static const char *refusal(fixture *f, const char *const *settings)
{
    txbox_error err;
    assert_int_equal(txbox_broker_check_settings(settings_for(f, settings), &err), TXBOX_INVALID);
    return textf("%s", err.text);
}

static void urls_are_read_as_people_write_them(fixture *f)
{
    assert_string_equal(property(f, LIST(URL, "KAFKA://a, b:1 ,[::1]:2/"), "bootstrap.servers"),
                        "a:9092,b:1,[::1]:2");
    const char *const *login = LIST(URL, "kafkas://m%40e:p/s@s:%25@host");
    assert_string_equal(property(f, login, "sasl.username"), "m@e");
    assert_string_equal(property(f, login, "sasl.password"), "p/s@s:%");
    assert_string_equal(property(f, login, "security.protocol"), "sasl_ssl");
}

static void a_malformed_url_is_refused_without_showing_its_password(fixture *f)
{
    const char *const cases[][2] = {
        {"kafka://me:hush@", "lacks a host"},   {"kafka://me:hush", "port"},
        {"kafka://me:hush@a,", "lacks a host"}, {"kafka://me:hush@a:65536", "port"},
        {"kafka://me:hush%@a", "%25"},          {"kafka://me:hush%00@a", "%25"},
        {"kafka://me:hush@a/topic", "path"},    {"kafka://a?password=hush", "parameters"},
        {"kafka://me:hush@a;b", "NAME:PORT"},   {"kafka://hush@a", "broker.password"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const char *text = refusal(f, LIST(URL, cases[i][0]));
        assert_contains(text, cases[i][1]);
        assert_lacks(text, "hush");
    }
}

static void a_password_never_goes_in_the_clear_by_default(fixture *f)
{
    assert_string_equal(property(f, LIST(URL, "kafka://me:hush@a"), "sasl.mechanisms"),
                        "SCRAM-SHA-512");
    assert_contains(refusal(f, LIST(URL, "kafka://a", "broker.ca_file", this_program())), "no TLS");
}

static void options_pass_through_unless_they_would_break_a_promise(fixture *f)
{
    const char *const *tuned =
        LIST(URL, "kafka://a", "kafka.option.linger.ms", "7", "kafka.option.acks", "all");
    assert_string_equal(property(f, tuned, "linger.ms"), "7");

    const char *const cases[][3] = {
        {"acks", "1", "refused"},
        {"topic.request.required.acks", "0", "refused"},
        {"enable.idempotence", "false", "refused"},
        {"delivery.timeout.ms", "100", "broker.timeout"},
        {"enable.auto.offset.store", "true", "refused"},
        {"auto.offset.reset", "latest", "skip"},
        {"partition.assignment.strategy", "cooperative-sticky", "refused"},
        {"sasl.password", "hush", "broker.password"},
        {"sasl.jaas.config", "hush", "JAAS"},
        {"lingre.ms", "1", "No such"},
        {"linger.ms", "soon", "linger.ms"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const char *name = textf("kafka.option.%s", cases[i][0]);
        const char *text = refusal(f, LIST(URL, "kafka://a", name, cases[i][1]));
        assert_contains(text, name);
        assert_contains(text, cases[i][2]);
        assert_lacks(text, "hush");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plain_test(urls_are_read_as_people_write_them),
        plain_test(a_malformed_url_is_refused_without_showing_its_password),
        plain_test(a_password_never_goes_in_the_clear_by_default),
        plain_test(options_pass_through_unless_they_would_break_a_promise),
    };
    return run_fixture_tests(tests);
}
