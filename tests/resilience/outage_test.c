/* Who pays when calls fail: nobody in an outage, and a bad message for itself. */
#include "scene.h"

static scene *idempotent_scene(fixture *f)
{
    fixture_set(f, "IDEMPOTENT", "1");
    return new_scene(f);
}

static void assert_nothing_was_spent(scene *s)
{
    assert_no_attempt_was_spent(s);
    assert_int_equal(count_parked(s, "true"), 0);
}

static void a_lasting_429_opens_the_circuit_spends_nothing_and_heals(fixture *f)
{
    scene *s = new_scene(f);
    fixture_set(f, "TXBOX_RETRY_MAX_ATTEMPTS", "1");
    s->status = 429;
    test_process *caller = start_caller(s);
    send_messages(s, "m", 60, 20, "order");
    process_wait_for_log(caller, "breaker.open");
    int64_t since_ms = now_ms();
    int before = s->call_count;
    wait_until(count_occurrences(process_log(caller), "breaker.half_open") >= 3);

    /* Those in flight, then at most three probes in each 200 ms. */
    int probes = s->call_count - before;
    assert_in_range(probes, 0, 4 + 3 * ((now_ms() - since_ms) / 200 + 2));
    assert_true(metric(s, "breaker_state", "service") > 0);
    wait_until(metric(s, "turned_away_total", "breaker_open") > 0);
    assert_int_equal(count_parked(s, "state = 'dead' OR attempts > 0"), 0);

    s->status = 200;
    wait_for_applied(s, 60);
    assert_nothing_was_spent(s);
    assert_int_equal(metric(s, "dependency_calls_total", "success"), 60);
    assert_int_equal(metric(s, "breaker_state", "service"), 0);
    assert_contains(process_log(caller), "breaker.closed");
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.call"), 0);
    stop_caller(s, caller);
}

static void refused_connections_and_500s_are_waited_out_on_a_quiet_queue(fixture *f)
{
    scene *s = idempotent_scene(f);
    fixture_set(f, "TXBOX_RETRY_MAX_ATTEMPTS", "2");
    stop_service(s);
    test_process *caller = start_caller(s);
    send_messages(s, "m", 2, 1, "order");
    wait_until(metric(s, "dependency_calls_total", "unavailable") >= 4);
    s->status = 500;
    start_service(s);
    wait_until(calls_for(s, "m1") >= 4);
    assert_int_equal(calls_for(s, "m2"), 0);
    assert_int_equal(metric(s, "breaker_state", "service"), 0);

    s->status = 200;
    wait_for_applied(s, 2);
    assert_nothing_was_spent(s);
    assert_string_equal(call_for(s, "m1", 0).key, call_for(s, "m1", 3).key);
    assert_string_not_equal(call_for(s, "m1", 0).key, call_for(s, "m2", 0).key);
    stop_caller(s, caller);
}

static void one_bad_message_is_no_outage_and_becomes_a_dead_letter(fixture *f)
{
    scene *s = idempotent_scene(f);
    fixture_set(f, "TXBOX_DEPENDENCY_SERVICE_RETRY_MAX_ATTEMPTS", "3");
    test_process *caller = start_caller(s);
    send_messages(s, "bad", 1, 1, "poison");
    wait_until(calls_for(s, "bad1") >= 6);
    send_messages(s, "m", 10, 10, "order");
    wait_for_text(f->db, "dependency_failed 3",
                  "SELECT reason || ' ' || attempts FROM txbox.parked WHERE state = 'dead'");
    wait_for_applied(s, 10);
    assert_contains(sql_text(f->db, "SELECT error FROM txbox.parked"), "HTTP 500");
    assert_lacks(process_log(caller), "breaker.open");
    assert_int_equal(s->call_count, calls_for(s, "bad1") + 10);
    stop_caller(s, caller);
}

static void several_bad_messages_cannot_keep_the_breaker_open(fixture *f)
{
    scene *s = idempotent_scene(f);
    fixture_set(f, "TXBOX_RETRY_MAX_ATTEMPTS", "1");
    test_process *caller = start_caller(s);
    send_messages(s, "bad", 5, 5, "poison");
    process_wait_for_log(caller, "breaker.half_open");
    int sent = 0;
    while (count_parked(s, "state = 'dead'") < 5) {
        assert_in_range(sent, 0, 500);
        send_messages(s, textf("m%d_", sent), 5, 5, "order");
        wait_for_applied(s, sent += 5);
    }
    assert_int_equal(count_parked(s, "id NOT LIKE 'bad%'"), 0);
    stop_caller(s, caller);
}

static void a_lone_bad_message_ends_at_the_age_limit(fixture *f)
{
    scene *s = idempotent_scene(f);
    fixture_set(f, "TXBOX_DEPENDENCY_SERVICE_RETRY_MAX_AGE", "1s");
    test_process *caller = start_caller(s);
    send_messages(s, "bad", 1, 1, "poison");
    wait_for_text(f->db, "dependency_failed",
                  "SELECT reason FROM txbox.parked WHERE state = 'dead'");
    assert_true(now_ms() - call_for(s, "bad1", 0).at_ms >= 1000);
    stop_caller(s, caller);
}

static void refusals_reach_the_handler_and_do_not_open_the_circuit(fixture *f)
{
    scene *s = new_scene(f);
    test_process *caller = start_caller(s);
    send_messages(s, "m", 30, 30, "declined");
    wait_for_int(f->db, 30, "SELECT count(*) FROM applied WHERE reply = 'refused'");
    assert_int_equal(s->call_count, 30);
    assert_int_equal(metric(s, "dependency_calls_total", "refused"), 30);
    assert_lacks(process_log(caller), "breaker.open");
    stop_caller(s, caller);
}

static void retry_after_is_honoured(fixture *f)
{
    scene *s = new_scene(f);
    test_process *caller = start_caller(s);
    send_messages(s, "m", 1, 1, "busy");
    wait_for_applied(s, 1);
    assert_int_equal(s->call_count, 2);
    assert_true(call_for(s, "m1", 1).at_ms - call_for(s, "m1", 0).at_ms >= 2000);
    assert_int_equal(metric(s, "retries_total", "service"), 1);
    assert_nothing_was_spent(s);
    stop_caller(s, caller);
}

static void a_bad_timeout_frees_every_permit_and_can_be_rolled_back(fixture *f)
{
    scene *s = idempotent_scene(f);
    fixture_set(f, "TXBOX_BULKHEAD_SIZE", "2");
    set_live(s, "dependency.service.call.timeout", "100ms");
    s->holds = true;
    test_process *caller = start_caller(s);
    send_messages(s, "m", 8, 8, "order");
    process_wait_for_log(caller, "breaker.open");
    wait_until(s->call_count > 0);
    assert_in_range(s->calls[0].time_left_ms, 1, 100);
    assert_true(metric(s, "dependency_timeouts_total", "service") >= 5);
    assert_contains(process_log(caller), "call.timeout");

    txbox_output(f, "config", "rollback");
    wait_until(s->calls[s->call_count - 1].time_left_ms > 100);
    s->holds = false;
    wait_for_applied(s, 8);
    assert_workers_within(caller, 4 + 1); /* one more may serve messages with no handler */
    assert_nothing_was_spent(s);
    stop_caller(s, caller);
}

static void an_outage_leaves_the_backlog_in_the_broker(fixture *f)
{
    scene *s = idempotent_scene(f);
    fixture_set(f, "TXBOX_BREAKER_OPEN_FOR", "1h");
    fixture_set(f, "TXBOX_RETRY_DELAY", "1h"); /* so that each call is for another key */
    fixture_set(f, "TXBOX_RETRY_MAX_DELAY", "1h");
    s->status = 503;
    test_process *caller = start_caller(s);
    send_messages(s, "m", 60, 60, "order");
    wait_until(metric(s, "consumer_paused", "") == 1);
    assert_in_range(s->call_count, 5, 8);
    stop_caller(s, caller);
}

static void a_fallback_stands_in_as_degraded_or_the_message_waits(fixture *f)
{
    scene *s = idempotent_scene(f);
    fixture_set(f, "FALLBACK", "1");
    fixture_set(f, "TXBOX_RETRY_MAX_ATTEMPTS", "2");
    s->status = 503;
    test_process *caller = start_caller(s);
    send_messages(s, "first", 1, 1, "order");
    wait_for_applied(s, 1);
    assert_int_equal(s->call_count, 2);

    send_messages(s, "uncached", 1, 1, "no_cache");
    send_messages(s, "m", 40, 40, "order");
    wait_for_int(f->db, 41, "SELECT count(*) FROM applied WHERE reply = 'cached'");
    wait_until(metric(s, "consumer_messages_total", "degraded") == 41);
    assert_int_equal(metric(s, "consumer_messages_total", "applied"), 0);
    assert_int_equal(metric(s, "fallbacks_total", "service"), 41);
    assert_contains(process_log(caller), "fallback.used");
    wait_until(count_parked(s, "state = 'blocked' AND attempts = 0") == 1);

    s->status = 200;
    wait_for_applied(s, 42);
    assert_contains(sql_text(f->db, "SELECT reply FROM applied WHERE id = 'uncached1'"), "receipt");
    stop_caller(s, caller);
}

static void a_handler_has_a_circuit_of_its_own(fixture *f)
{
    scene *s = new_scene(f);
    sql(f->db, "INSERT INTO fault VALUES ('unavailable')");
    test_process *caller = start_caller(s);
    send_messages(s, "m", 30, 10, "local");
    process_wait_for_log(caller, "handler main is failing");
    sql(f->db, "DELETE FROM fault");
    wait_for_applied(s, 30);
    assert_nothing_was_spent(s);
    assert_int_equal(metric(s, "breaker_state", "main"), 0);
    stop_caller(s, caller);
}

static void a_handlers_fallback_follows_its_last_retry_or_its_open_circuit(fixture *f)
{
    scene *s = new_scene(f);
    fixture_set(f, "FALLBACK", "1");
    fixture_set(f, "TXBOX_RETRY_MAX_ATTEMPTS", "2");
    fixture_set(f, "TXBOX_BREAKER_COUNTS_RETRIES", "true");
    fixture_set(f, "TXBOX_OUTAGE_MIN_KEYS", "0");
    fixture_set(f, "TXBOX_BREAKER_OPEN_FOR", "1h");
    sql(f->db, "INSERT INTO fault VALUES ('sql')");
    test_process *caller = start_caller(s);
    send_messages(s, "first", 1, 1, "local");
    wait_for_text(f->db, "stand-in 2", "SELECT reply || ' ' || attempt FROM applied");
    send_messages(s, "uncached", 1, 1, "local no_cache");
    wait_until(count_parked(s, "state = 'dead'") == 1);

    send_messages(s, "m", 20, 20, "local");
    wait_for_applied(s, 21);
    assert_contains(process_log(caller), "its circuit is open");
    wait_until(metric(s, "consumer_messages_total", "degraded") == 21);
    assert_int_equal(metric(s, "consumer_messages_total", "applied"), 0);
    stop_caller(s, caller);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        broker_test(a_lasting_429_opens_the_circuit_spends_nothing_and_heals),
        broker_test(one_bad_message_is_no_outage_and_becomes_a_dead_letter),
        broker_test(an_outage_leaves_the_backlog_in_the_broker),
        broker_test(a_bad_timeout_frees_every_permit_and_can_be_rolled_back),
        broker_test(a_fallback_stands_in_as_degraded_or_the_message_waits),
        rabbitmq_test(refused_connections_and_500s_are_waited_out_on_a_quiet_queue),
        rabbitmq_test(several_bad_messages_cannot_keep_the_breaker_open),
        rabbitmq_test(a_lone_bad_message_ends_at_the_age_limit),
        rabbitmq_test(refusals_reach_the_handler_and_do_not_open_the_circuit),
        kafka_test(retry_after_is_honoured),
        kafka_test(a_handler_has_a_circuit_of_its_own),
        rabbitmq_test(a_handlers_fallback_follows_its_last_retry_or_its_open_circuit),
    };
    return run_fixture_tests(tests);
}
