/* A server that moves to another address. nss_wrapper gives the relay a hosts file of its own. */
#include "flow.h"

#include <arpa/inet.h>
#include <unistd.h>

#define HOST "moving.test"
#define OLD_ADDRESS "127.0.0.2"

static void point_host_at(const char *address)
{
    const char *draft = scratch_file(address, textf("%s " HOST "\n", address));
    assert_int_equal(rename(draft, textf("%s/hosts", scratch_dir())), 0);
}

static void close_socket(void *fd)
{
    close(*(int *)fd);
}

static int listen_at_old_address(int port)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {inet_addr(OLD_ADDRESS)}};
    int *fd = test_memory(sizeof *fd);
    *fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    defer(close_socket, fd);
    assert_int_equal(bind(*fd, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(*fd, 64), 0);
    return *fd;
}

static bool hangs_up_on_a_caller(int listener)
{
    int caller = accept(listener, NULL, NULL);
    return caller >= 0 && close(caller) == 0;
}

static void follow_a_move(fixture *f, const char *variable, const char *url, const char *query)
{
    int port = proxy_to(url)->port, old_server = listen_at_old_address(port);
    point_host_at(OLD_ADDRESS);
    fixture_set(f, variable, textf("%s%s", url_with_hosts(url, textf(HOST ":%d", port)), query));
    fixture_set(f, "TXBOX_DATABASE_TIMEOUT", "3s");
    fixture_set(f, "TXBOX_BROKER_TIMEOUT", "3s");
    fixture_set(f, "LD_PRELOAD", TXBOX_TEST_PROGRAMS "/libone_at_a_time.so libnss_wrapper.so");
    fixture_set(f, "NSS_WRAPPER_HOSTS", textf("%s/hosts", scratch_dir()));
    fixture_set(f, "NSS_WRAPPER_DISABLE_DEEPBIND", "1");
    fixture_set(f, "ASAN_OPTIONS", "verify_asan_link_order=0");

    flow *stream = flow_new(f, 1);
    flow_publish(stream, f->db, 3);
    start_relay(f, "r");
    wait_until(hangs_up_on_a_caller(old_server));
    point_host_at("127.0.0.1");
    flow_expect_all(stream);
}

static void the_brokers_name_is_resolved_again(fixture *f)
{
    follow_a_move(f, "TXBOX_BROKER_URL", f->broker->url, "");
}

static void the_databases_name_is_resolved_again(fixture *f)
{
    follow_a_move(f, "TXBOX_DATABASE_URL", f->db->url, "?sslmode=disable");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        broker_test(the_brokers_name_is_resolved_again),
        rabbitmq_test(the_databases_name_is_resolved_again),
    };
    return run_fixture_tests(tests);
}
