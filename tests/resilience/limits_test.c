/* Token buckets, bulkheads and retry budgets: messages wait, in order, and spend nothing. */
#include "scene.h"

/* Only a lower bound on time, so a slow machine cannot fail it. `since_ms` is before any token was
 * taken. */
static void assert_paced(scene *s, int64_t since_ms, int burst, int per_second)
{
    for (int i = burst; i < s->call_count; i++)
        assert_true(s->calls[i].at_ms - since_ms >= (i + 1 - burst) * 1000 / per_second - 2);
}

static void assert_each_was_called_once_for_free(scene *s, int count)
{
    wait_for_applied(s, count);
    assert_int_equal(s->call_count, count);
    assert_no_attempt_was_spent(s);
}

static void a_burst_past_the_bucket_waits_in_order(fixture *f)
{
    scene *s = new_scene(f);
    fixture_set(f, "TXBOX_WORKERS", "8");
    fixture_set(f, "TXBOX_RETRY_MAX_ATTEMPTS", "1");
    fixture_set(f, "TXBOX_DEPENDENCY_SERVICE_LIMIT_RATE", "20/s");
    fixture_set(f, "TXBOX_DEPENDENCY_SERVICE_LIMIT_BURST", "5");
    test_process *caller = start_caller(s);
    int64_t since_ms = now_ms();
    send_messages(s, "m", 36, 12, "order");
    assert_each_was_called_once_for_free(s, 36);
    assert_paced(s, since_ms, 5, 20);
    assert_in_range(metric(s, "turned_away_total", "rate_limited"), 0, 2 * 36);
    stop_caller(s, caller);
}

static void a_tenant_past_its_limit_holds_up_no_other(fixture *f)
{
    scene *s = new_scene(f);
    fixture_set(f, "TXBOX_HANDLER_MAIN_LIMIT_RATE", "1/h");
    fixture_set(f, "TXBOX_HANDLER_MAIN_LIMIT_BURST", "10");
    fixture_set(f, "TXBOX_LIMIT_PER_TENANT", "true");
    test_process *caller = start_caller(s);
    send_messages(s, "noisy", 40, 40, "costly");
    send_messages(s, "quiet", 10, 2, "order");
    wait_until(count_parked(s, "reason = 'rate_limited' AND attempts = 0") == 38);
    assert_each_was_called_once_for_free(s, 2 + 10);
    assert_true(metric(s, "limit_wait_seconds_total", "main") > 0);
    assert_contains(process_log(caller), "limit.wait");
    assert_int_equal(metric(s, "consumer_paused", ""), 0);
    stop_caller(s, caller);
}

static void a_global_bucket_is_shared_by_instances(fixture *f)
{
    scene *s = new_scene(f);
    fixture_set(f, "TXBOX_DEPENDENCY_SERVICE_LIMIT_RATE", "1/h");
    fixture_set(f, "TXBOX_LIMIT_BURST", "6");
    fixture_set(f, "TXBOX_LIMIT_GLOBAL", "true");
    test_process *first = start_caller(s);
    send_messages(s, "a", 4, 4, "order");
    wait_for_applied(s, 4);
    stop_caller(s, first);

    test_process *second = start_caller(s);
    send_messages(s, "b", 4, 4, "order");
    wait_until(count_parked(s, "reason = 'rate_limited'") == 2);
    assert_each_was_called_once_for_free(s, 6);
    stop_caller(s, second);
}

static void instances_at_once_keep_to_a_global_rate(fixture *f)
{
    scene *s = new_scene(f);
    sql(f->db, "ALTER DATABASE %s SET default_transaction_isolation = serializable", f->db->name);
    fixture_set(f, "TXBOX_DEPENDENCY_SERVICE_LIMIT_RATE", "20/s");
    fixture_set(f, "TXBOX_LIMIT_BURST", "2");
    fixture_set(f, "TXBOX_LIMIT_GLOBAL", "true");
    test_process *first = start_caller(s), *second = start_caller(s);
    wait_until_ready(s);
    int64_t since_ms = now_ms();
    send_messages(s, "m", 40, 20, "order");
    wait_for_applied(s, 40);
    assert_paced(s, since_ms, 2, 20);
    assert_int_equal(s->call_count, 40);
    assert_int_equal(process_stop(first), 0);
    stop_caller(s, second);
}

static void a_limit_changes_at_run_time(fixture *f)
{
    scene *s = new_scene(f);
    fixture_set(f, "TXBOX_HANDLER_MAIN_LIMIT_RATE", "30/m");
    test_process *caller = start_caller(s);
    send_messages(s, "m", 200, 1, "local");
    wait_until(count_parked(s, "reason = 'rate_limited'") == 1);
    set_live(s, "handler.main.limit.rate", "none");
    wait_for_applied(s, 200);
    stop_caller(s, caller);
}

static void a_full_bulkhead_leaves_workers_for_other_messages(fixture *f)
{
    scene *s = new_scene(f);
    fixture_set(f, "TXBOX_DEPENDENCY_SERVICE_BULKHEAD_SIZE", "2");
    hold_replies(s);
    test_process *caller = start_caller(s);
    send_messages(s, "m", 20, 10, "order");
    wait_until(s->in_flight == 2 && count_parked(s, "reason = 'bulkhead_full'") > 0);
    assert_int_equal(metric(s, "dependency_calls_in_flight", "service"), 2);
    assert_contains(process_log(caller), "bulkhead.full");
    send_messages(s, "other", 10, 10, "local");
    wait_for_applied(s, 10);

    s->holds = false;
    wait_for_applied(s, 30);
    assert_int_equal(s->most_in_flight, 2);
    assert_int_equal(s->call_count, 20);
    assert_no_attempt_was_spent(s);
    stop_caller(s, caller);
}

static void a_stuck_handler_takes_no_worker_from_another(fixture *f)
{
    scene *s = new_scene(f);
    const char *other_topic = broker_new_consumer_topic(f->broker, 1);
    fixture_set(f, "OTHER_TOPIC", other_topic);
    fixture_set(f, "TXBOX_WORKERS", "2");
    hold_replies(s);
    test_process *caller = start_caller(s);
    send_messages(s, "m", 10, 10, "order");
    wait_until(s->in_flight == 2);
    broker_publish(f->broker, .topic = other_topic, .id = "other1", .body = "x");
    wait_for_applied(s, 1);
    s->holds = false;
    wait_for_applied(s, 11);
    assert_int_equal(s->most_in_flight, 2);
    stop_caller(s, caller);
}

static void retries_past_the_budget_wait(fixture *f)
{
    scene *s = new_scene(f);
    fixture_set(f, "TXBOX_DEPENDENCY_SERVICE_RETRY_BUDGET", "25%");
    fixture_set(f, "TXBOX_BREAKER_CONSECUTIVE", "0");
    fixture_set(f, "TXBOX_BREAKER_FAILURE_RATE", "0%");
    s->status = 429;
    test_process *caller = start_caller(s);
    int64_t since_ms = now_ms();
    send_messages(s, "m", 8, 8, "order");
    wait_until(metric(s, "turned_away_total", "retry_budget") >= 8);
    int calls = s->call_count;
    assert_in_range(calls, 1, 8 + 8 / 4 + 2 + 2 * (now_ms() - since_ms) / 1000);
    assert_contains(process_log(caller), "budget.spent");
    s->status = 200;
    wait_for_applied(s, 8);
    assert_no_attempt_was_spent(s);
    stop_caller(s, caller);
}

static void a_setting_for_an_undeclared_dependency_is_refused(fixture *f)
{
    new_scene(f);
    run_result result = run_program(f, TXBOX_TEST_PROGRAMS "/resilience_caller_program",
                                    "--dependency-servise-call-timeout=1s");
    assert_int_equal(result.code, 2);
    assert_contains(result.err, "servise");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        broker_test(a_burst_past_the_bucket_waits_in_order),
        broker_test(a_full_bulkhead_leaves_workers_for_other_messages),
        broker_test(a_stuck_handler_takes_no_worker_from_another),
        broker_test(a_tenant_past_its_limit_holds_up_no_other),
        rabbitmq_test(a_global_bucket_is_shared_by_instances),
        kafka_test(instances_at_once_keep_to_a_global_rate),
        rabbitmq_test(a_limit_changes_at_run_time),
        rabbitmq_test(retries_past_the_budget_wait),
        rabbitmq_test(a_setting_for_an_undeclared_dependency_is_refused),
    };
    return run_fixture_tests(tests);
}
