/* The real relay. */
#include "tests/rabbitmq/harness.h"

static void publish(fixture *f, const char *topic, int count, int size)
{
    sql(f->db,
        "SELECT txbox.publish(topic => '%s', key => n::text, payload => repeat('x', %d)) "
        "FROM generate_series(1, %d) n",
        topic, size, count);
}

static void use_certificates(fixture *f, const test_server *server)
{
    fixture_set(f, "TXBOX_BROKER_CA_FILE", server_file(server, "certs/ca.crt"));
    fixture_set(f, "TXBOX_BROKER_CERT_FILE", server_file(server, "certs/client.crt"));
    fixture_set(f, "TXBOX_BROKER_KEY_FILE", server_file(server, "certs/client.key"));
}

static void ride_out_an_alarm(fixture *f, test_proxy *proxy, const char *url)
{
    enum { COUNT = 400, SIZE = 64 * 1024 }; /* more than the sockets hold */
    const char *topic = broker_new_topic(f->broker, 1);
    fixture_set(f, "TXBOX_BROKER_URL", url);
    fixture_set(f, "TXBOX_BROKER_TIMEOUT", "6s");
    int port = free_port();
    test_process *relay = start_txbox(f, "relay", "--http-listen", textf("127.0.0.1:%d", port));
    publish(f, topic, 1, 1);
    broker_read(f->broker, topic);

    server_do(f->broker_server, "ctl", "set_vm_memory_high_watermark", "0.000001");
    int connections = proxy_connections(proxy);
    publish(f, topic, COUNT, SIZE);
    process_wait_for_log(relay, "takes no messages for now: low on memory");
    int64_t alarm_ms = now_ms();
    wait_until(strstr(http_get(port, "/readyz").body, "low on memory") != NULL);
    wait_until(strstr(run_txbox(f, "status").out, "low on memory") != NULL);
    wait_until(now_ms() > alarm_ms + 7500); /* past the timeout, and two heartbeats */
    server_do(f->broker_server, "ctl", "set_vm_memory_high_watermark", "0.8");

    wait_until(broker_count(f->broker, topic) >= 1 + COUNT);
    wait_until(http_get(port, "/readyz").status == 200);
    assert_int_equal(process_stop(relay), 0);
    assert_int_equal(broker_count(f->broker, topic), 1 + COUNT);
    assert_int_equal(proxy_connections(proxy), connections);
}

static void a_memory_alarm_makes_no_reconnect_and_no_duplicate_with_or_without_tls(fixture *f)
{
    test_server *server =
        use_private_broker(f, LIST("--secure", "--plugins", "rabbitmq_auth_mechanism_ssl", "--set",
                                   "auth_mechanisms.1=PLAIN", "--set", "auth_mechanisms.2=EXTERNAL",
                                   "--set", "ssl_cert_login_from=common_name"));
    test_proxy *proxy = proxy_to(server->url);
    ride_out_an_alarm(f, proxy, proxy->url);

    /* With no password in the URL, the certificate names the user. */
    server_do(server, "ctl", "add_user", "txbox", "unused");
    server_do(server, "ctl", "set_permissions", "txbox", ".*", ".*", ".*");
    use_certificates(f, server);
    proxy = proxy_to(url_with_port(server->url, server_port(server, "tls_port")));
    ride_out_an_alarm(f, proxy, textf("amqps://localhost:%d", proxy->port));
    assert_contains(read_file(server_file(server, "rabbitmq.log")), "user 'txbox' authenticated");
}

static void told_not_to_declare_it_waits_for_the_exchange(fixture *f)
{
    fixture_set(f, "TXBOX_RABBITMQ_DECLARE", "false");
    publish(f, "orders", 3, 1);
    start_txbox(f, "relay");
    wait_until(strstr(txbox_output(f, "status", "--json"), "missing_exchange") != NULL);
    broker_create_topic(f->broker, "orders", 1, NULL);
    wait_until(broker_count(f->broker, "orders") == 3);
}

static void a_route_can_let_unroutable_messages_go(fixture *f)
{
    const char *topic = broker_new_topic(f->broker, 1);
    publish(f, "unbound", 1, 1);
    publish(f, topic, 1, 1);
    start_txbox(f, "relay", "--route-default-rabbitmq-mandatory", "false");
    broker_read(f->broker, topic);
    wait_until(sql_int(f->db, "SELECT backlog FROM txbox.routes") == 0);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.parked"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        database_test(a_memory_alarm_makes_no_reconnect_and_no_duplicate_with_or_without_tls),
        rabbitmq_test(told_not_to_declare_it_waits_for_the_exchange),
        rabbitmq_test(a_route_can_let_unroutable_messages_go),
    };
    return run_fixture_tests(tests);
}
