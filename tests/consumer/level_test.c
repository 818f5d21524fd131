/* The number of workers, against simulated services. */
#include "consumer/dispatch/concurrency.h"
#include "support/test.h"

typedef struct {
    size_t capacity; /* beyond it, calls queue */
    bool sheds;      /* or else fail */
    double call_ms, noise, failure_rate;
} service;

/* The mean limit over the second half of the calls. */
static size_t level_after(txbox_concurrency *concurrency, service its, int calls, unsigned seed)
{
    size_t total = 0;
    for (int n = 0; n < calls; n++) {
        double load = (double)concurrency->limit / (double)its.capacity;
        double chance = (double)rand_r(&seed) / RAND_MAX, jitter = (double)rand_r(&seed) / RAND_MAX;
        txbox_call_stats call = {
            .count = 1,
            .failures = chance < its.failure_rate || (its.sheds && chance * load > 1),
            .total_ms = its.call_ms * (load > 1 && !its.sheds ? load : 1) *
                        (1 + its.noise * (jitter - 0.5)),
        };
        txbox_concurrency_observe(concurrency, &call, 1, true, 0);
        total += n >= calls / 2 ? concurrency->limit : 0;
    }
    return total / (size_t)(calls / 2);
}

static void assert_settles(service its, size_t least, size_t most)
{
    for (unsigned seed = 1; seed <= 10; seed++)
        assert_in_range(level_after(&(txbox_concurrency){0}, its, 40000, seed), least, most);
}

static void it_settles_near_what_a_service_can_take(fixture *f)
{
    (void)f;
    assert_settles((service){20, .call_ms = 20}, 20, 28);
    assert_settles((service){20, .call_ms = 20, .noise = 0.5}, 15, 32);
    assert_settles((service){20, .sheds = true, .call_ms = 20}, 14, 26);
}

static void noise_and_steady_failures_do_not_hold_it_down(fixture *f)
{
    (void)f;
    assert_settles((service){5000, .call_ms = 20, .noise = 1.5}, 100, TXBOX_WORKERS_MAX);
    assert_settles((service){5000, .call_ms = 20, .failure_rate = 0.05}, 100, TXBOX_WORKERS_MAX);
}

static void it_follows_a_service_that_changes(fixture *f)
{
    (void)f;
    txbox_concurrency concurrency = {0};
    assert_in_range(level_after(&concurrency, (service){200, .call_ms = 20}, 40000, 1), 200, 280);
    assert_in_range(level_after(&concurrency, (service){20, .call_ms = 20}, 40000, 1), 20, 28);
    assert_in_range(level_after(&concurrency, (service){200, .call_ms = 90}, 40000, 1), 200, 280);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plain_test(it_settles_near_what_a_service_can_take),
        plain_test(noise_and_steady_failures_do_not_hold_it_down),
        plain_test(it_follows_a_service_that_changes),
    };
    return run_fixture_tests(tests);
}
