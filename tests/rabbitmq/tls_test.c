#include "tests/rabbitmq/harness.h"

static const char *certificate(const fixture *f, const char *name)
{
    return server_file(f->broker_server, textf("certs/%s", name));
}

/* `authority` and `client` name certificates, and may be NULL. */
static const txbox_settings *secure(const fixture *f, const char *host, const char *authority,
                                    const char *client)
{
    const char *list[11] = {
        "broker.url", textf("amqps://%s:%d", host, server_port(f->broker_server, "tls_port"))};
    size_t count = 2;
    if (authority != NULL) {
        list[count++] = "broker.ca_file";
        list[count++] = certificate(f, textf("%s.crt", authority));
    }
    if (client != NULL) {
        list[count++] = "broker.cert_file";
        list[count++] = certificate(f, textf("%s.crt", client));
        list[count++] = "broker.key_file";
        list[count++] = certificate(f, textf("%s.key", client));
    }
    return settings_for(f, list);
}

static void forget_system_authority(void *unused)
{
    (void)unused;
    unsetenv("SSL_CERT_FILE");
}

static void both_ends_are_verified(fixture *f)
{
    use_private_broker(f, LIST("--secure"));
    reader *r =
        open_reader(secure(f, "guest:guest@localhost", "ca", "client"), "billing", "orders");
    txbox_message *large = message_of("orders", "a", "1", filler(6 * 1024 * 1024));
    store(open_sink(secure(f, "127.0.0.1", "ca", "client")), large);
    assert_true(txbox_bytes_equal(receive(r).message->payload, large->payload));

    assert_contains(sink_refusal(secure(f, "localhost", NULL, "client")).text, "not trusted");
    assert_contains(sink_refusal(secure(f, "localhost", "stranger", "client")).text, "not trusted");
    assert_contains(sink_refusal(secure(f, "localhost", "ca", NULL)).text, "TLS");
    assert_contains(sink_refusal(secure(f, "localhost", "ca", "stranger")).text, "TLS");

    const char *plain = textf("amqp://localhost:%d", server_port(f->broker_server, "tls_port"));
    assert_contains(sink_refusal(settings_for(f, LIST("broker.url", plain))).text, "amqps");

    setenv("SSL_CERT_FILE", certificate(f, "ca.crt"), 1);
    defer(forget_system_authority, NULL);
    txbox_sink *sink = open_sink(secure(f, "localhost", NULL, "client"));

    /* A write to a connection that is gone must not raise SIGPIPE. */
    void (*before)(int) = signal(SIGPIPE, SIG_DFL);
    server_do(f->broker_server, "crash");
    txbox_sink_send(sink, large, NULL);
    txbox_error err;
    wait_until(txbox_sink_poll(sink, 0, &(txbox_report){0}, 1, &(size_t){0}, &err) != TXBOX_OK);
    signal(SIGPIPE, before);
}

static void a_certificate_for_another_host_is_refused(fixture *f)
{
    use_private_broker(f, LIST("--certificate-name", "elsewhere.invalid"));
    assert_contains(sink_refusal(secure(f, "localhost", "ca", "client")).text, "hostname mismatch");
    assert_contains(sink_refusal(secure(f, "127.0.0.1", "ca", "client")).text, "address mismatch");
}

static void a_certificate_that_cannot_serve_stops_start_up(fixture *f)
{
    const char *junk = scratch_file("junk.pem", "not a certificate");
    const char *const cases[][4] = {
        {"amqps://localhost", "broker.ca_file", textf("%s.gone", junk), "No such file"},
        {"amqps://localhost", "broker.ca_file", junk, "broker.ca_file"},
        {"amqps://localhost", "broker.cert_file", junk, "broker.key_file"},
        {"amqp://localhost", "broker.ca_file", junk, "amqps://"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const char *const *given = LIST("broker.url", cases[i][0], cases[i][1], cases[i][2]);
        txbox_error err;
        assert_int_equal(txbox_broker_check_settings(settings_for(f, given), &err), TXBOX_INVALID);
        assert_contains(err.text, cases[i][3]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plain_test(both_ends_are_verified),
        plain_test(a_certificate_for_another_host_is_refused),
        plain_test(a_certificate_that_cannot_serve_stops_start_up),
    };
    return run_fixture_tests(tests);
}
