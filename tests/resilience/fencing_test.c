/* An owner that has lost a message, and does not know it yet, causes no second call. */
#include "scene.h"

/* The broker soon gives a frozen owner's messages to another. */
static scene *scene_with_short_sessions(fixture *f)
{
    scene *s = new_scene(f);
    fixture_set(f, "TXBOX_BROKER_TIMEOUT", "3s");
    fixture_set(f, "TXBOX_KAFKA_OPTION_SESSION_TIMEOUT_MS", "1500");
    fixture_set(f, "TXBOX_KAFKA_OPTION_HEARTBEAT_INTERVAL_MS", "200");
    fixture_set(f, "TXBOX_ATTEMPT_TIMEOUT", "2m");
    return s;
}

static void assert_called_and_applied_once(scene *s, test_process *old, test_process *new)
{
    wait_for_text(s->f->db, "receipt 1", "SELECT reply FROM applied");
    assert_int_equal(process_stop(old), 0);
    stop_caller(s, new);
    assert_int_equal(s->call_count, 1);
    assert_no_attempt_was_spent(s);
    assert_int_equal(count_parked(s, "true"), 0);
    assert_int_equal(sql_int(s->f->db, "SELECT count(*) FROM txbox.call"), 0);
}

/* Applying has deleted the record of the call, so only the claim can stop the old owner. */
static void an_owner_that_froze_before_its_call_makes_none_once_another_has_applied(fixture *f)
{
    scene *s = scene_with_short_sessions(f);
    test_process *old = start_caller_with(s, "FREEZES");
    send_messages(s, "m", 1, 1, "order");
    process_wait_for_log(old, "freezing before the call");

    test_process *new = start_caller(s);
    wait_for_applied(s, 1);
    process_thaw(old);
    process_wait_for_log(old, "past the call");
    assert_called_and_applied_once(s, old, new);
}

static test_process *freeze_in_call(scene *s, const char *call_timeout)
{
    fixture_set(s->f, "TXBOX_CALL_TIMEOUT", call_timeout);
    s->holds = true;
    test_process *caller = start_caller(s);
    send_messages(s, "m", 1, 1, "order");
    wait_until(s->call_count == 1);
    process_freeze(caller);
    s->holds = false;
    return caller;
}

static void an_owner_frozen_in_its_call_is_waited_for(fixture *f)
{
    scene *s = scene_with_short_sessions(f);
    test_process *old = freeze_in_call(s, "40s"), *new = start_caller(s);
    wait_until(count_parked(s, "state = 'blocked' AND reason = 'call_in_flight'") == 1);
    assert_int_equal(count_parked(s, "attempts > 0"), 0);
    assert_int_equal(s->call_count, 1);

    process_thaw(old);
    assert_called_and_applied_once(s, old, new);
}

static void an_intent_that_expires_is_in_doubt_and_is_not_called_again(fixture *f)
{
    scene *s = scene_with_short_sessions(f);
    test_process *old = freeze_in_call(s, "2s"), *new = start_caller(s);
    wait_until(count_parked(s, "state = 'dead' AND reason = 'in_doubt'") == 1);

    process_thaw(old);
    assert_int_equal(process_stop(old), 0);
    stop_caller(s, new);
    assert_int_equal(s->call_count, 1);
    assert_int_equal(count_parked(s, "true") + sql_int(f->db, "SELECT count(*) FROM applied"), 1);
}

/* An idempotent call is made again in each of the three attempts, so it counts them. */
static void a_retry_is_run_by_only_one_of_two_instances(fixture *f)
{
    enum { MESSAGES = 24, ATTEMPTS = 3 };
    scene *s = new_scene(f);
    s->capacity = MESSAGES;
    s->takes_ms = 50;
    fixture_set(f, "IDEMPOTENT", "1");
    fixture_set(f, "TXBOX_OUTAGE_MIN_KEYS", "0");
    fixture_set(f, "TXBOX_INSTANCE_HEARTBEAT", "1s"); /* or a busy machine would end leases */
    test_process *first = start_caller(s);
    wait_until_ready(s);
    test_process *second = start_caller(s);
    wait_until_ready(s);

    send_messages(s, "m", MESSAGES, MESSAGES, "retry_after_call");
    wait_for_applied(s, MESSAGES);
    assert_int_equal(process_stop(first), 0);
    stop_caller(s, second);
    for (int n = 1; n <= MESSAGES; n++)
        assert_int_equal(calls_for(s, textf("m%d", n)), ATTEMPTS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        broker_test(an_owner_that_froze_before_its_call_makes_none_once_another_has_applied),
        broker_test(an_owner_frozen_in_its_call_is_waited_for),
        kafka_test(an_intent_that_expires_is_in_doubt_and_is_not_called_again),
        broker_test(a_retry_is_run_by_only_one_of_two_instances),
    };
    return run_fixture_tests(tests);
}
