/* Losing the broker, and getting it back. */
#include "tests/broker/flow.h"
#include "tests/broker/harness.h"

enum { BURST = 3000, LOG_LINES_MAX = 40 };

static test_proxy *go_through_proxy(fixture *f)
{
    test_proxy *proxy =
        f->broker->is_kafka ? proxy_to_kafka(f->broker_server) : proxy_to(f->broker->url);
    f->broker->url = proxy->url;
    return proxy;
}

static size_t outages_logged(test_process *process)
{
    return count_occurrences(process_log(process), "outage.began");
}

/* Work is in flight when the fault begins, more arrives during it, and both ends notice. */
#define during_a_burst(self, fault)                                 \
    do {                                                            \
        size_t by_relay = outages_logged((self)->relay);            \
        size_t by_consumer = outages_logged((self)->consumer);      \
        flow_publish(self, BURST);                                  \
        fault;                                                      \
        flow_publish(self, BURST);                                  \
        wait_until(outages_logged((self)->relay) > by_relay);       \
        wait_until(outages_logged((self)->consumer) > by_consumer); \
    } while (0)

static void silence_and_a_restart_lose_and_reorder_nothing(fixture *f)
{
    test_proxy *proxy = go_through_proxy(f);
    fixture_set(f, "TXBOX_BROKER_TIMEOUT", "3s");
    flow self = flow_start(f, 4);

    during_a_burst(&self, proxy_silence(proxy));
    proxy_strand(proxy);
    proxy_resume(proxy);
    flow_check(&self);

    during_a_burst(&self, server_do(f->broker_server, "stop"));
    server_do(f->broker_server, "start");
    flow_check(&self);

    assert_in_range(count_occurrences(process_log(self.relay), "\n"), 1, LOG_LINES_MAX);
    assert_in_range(count_occurrences(process_log(self.consumer), "\n"), 1, LOG_LINES_MAX);

    proxy_silence(proxy);
    flow_publish(&self, BURST);
    assert_int_equal(process_stop(self.relay), 0);
    assert_int_equal(process_stop(self.consumer), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        on_both_brokers(silence_and_a_restart_lose_and_reorder_nothing, DATABASE | PRIVATE_BROKER),
    };
    return run_fixture_tests(tests);
}
