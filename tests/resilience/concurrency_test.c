/* A handler that waits for a call holds a thread and no connection, and threads find their level.
 */
#include "scene.h"

enum { CAPACITY = 20, CALL_MS = 20 };

/* An idempotent call, and no cap on workers. */
static scene *scene_with_a_small_service(fixture *f)
{
    scene *s = new_scene(f);
    s->capacity = CAPACITY;
    s->takes_ms = CALL_MS;
    fixture_set(f, "IDEMPOTENT", "1");
    fixture_set(f, "TXBOX_WORKERS", "0");
    return s;
}

static void assert_each_is_called_once(scene *s, int count)
{
    wait_for_applied(s, count);
    assert_int_equal(s->call_count, count);
    assert_no_attempt_was_spent(s);
}

/* The range is wide, since a busy machine blurs the service's latency. */
static void calls_in_flight_settle_near_what_the_service_can_take(fixture *f)
{
    enum { MESSAGES = 3000 };
    scene *s = scene_with_a_small_service(f);
    test_process *caller = start_caller(s);
    send_messages(s, "m", MESSAGES, MESSAGES / 2, "order");
    assert_each_is_called_once(s, MESSAGES);

    int most_later = 0;
    for (int i = MESSAGES / 2; i < MESSAGES; i++)
        most_later = s->calls[i].in_flight > most_later ? s->calls[i].in_flight : most_later;
    assert_in_range(most_later, CAPACITY / 2 + 1, 3 * CAPACITY - 1);
    assert_int_equal(metric(s, "dependency_timeouts_total", ""), 0);
    assert_in_range(metric(s, "consumer_workers_limit", "main"), 1, 3 * CAPACITY - 1);
    stop_caller(s, caller);
}

/* Its groups then mix the two, and are committed in parts. */
static void a_handler_that_calls_for_some_messages_applies_them_all(fixture *f)
{
    enum { ROUNDS = 300, LOCAL = 5 };
    scene *s = scene_with_a_small_service(f);
    s->capacity = 10 * CAPACITY;
    test_process *caller = start_caller(s);
    for (int round = 0; round < ROUNDS; round++) {
        for (int n = 0; n <= LOCAL; n++) {
            const char *id = textf("m%d_%d", round, n);
            broker_send(f->broker, .topic = s->topic, .id = id, .key = id,
                        .body = n < LOCAL ? "local" : "order");
        }
    }
    broker_flush(f->broker);
    wait_for_applied(s, ROUNDS * (LOCAL + 1));
    assert_int_equal(s->call_count, ROUNDS);
    stop_caller(s, caller);
}

static void assert_is_a_cap(fixture *f, const char *variable)
{
    enum { CAP = 5, MESSAGES = 300 };
    scene *s = scene_with_a_small_service(f);
    fixture_set(f, variable, textf("%d", CAP));
    test_process *caller = start_caller(s);
    send_messages(s, "m", MESSAGES, MESSAGES, "order");
    assert_each_is_called_once(s, MESSAGES);
    assert_in_range(s->most_in_flight, 2, CAP);
    stop_caller(s, caller);
}

static void workers_stays_a_cap(fixture *f)
{
    assert_is_a_cap(f, "TXBOX_WORKERS");
}

static void a_bulkhead_stays_a_cap(fixture *f)
{
    assert_is_a_cap(f, "TXBOX_DEPENDENCY_SERVICE_BULKHEAD_SIZE");
}

static void a_process_that_cannot_start_more_threads_goes_on(fixture *f)
{
    enum { WAVE = 100 };
    scene *s = scene_with_a_small_service(f);
    test_process *caller = start_caller_with(s, "THREADS_RUN_OUT");
    int sent = 0;
    for (bool was_refused = false; !was_refused;) {
        was_refused = strstr(process_log(caller), "a thread was refused") != NULL;
        assert_in_range(sent, 0, 20 * WAVE);
        send_messages(s, textf("m%d_", sent), WAVE, WAVE, "order");
        assert_each_is_called_once(s, sent += WAVE);
    }
    stop_caller(s, caller);
}

/* PostgreSQL refuses one more, and the process would log that. */
static test_process *start_with_connections(scene *s, int most)
{
    test_db *db = s->f->db;
    const char *role = db_new_role(db);
    txbox_output(s->f, "grant", role, "--as", "consumer");
    sql(db, "GRANT ALL ON applied, applied_n_seq, fault TO %s", role);
    sql(db_as_superuser(db), "ALTER ROLE %s CONNECTION LIMIT %d", role, most);
    fixture_set(s->f, "TXBOX_DATABASE_URL", url_with_user(db->url, role));
    fixture_set(s->f, "TXBOX_DATABASE_CONNECTIONS", textf("%d", most));
    return start_caller(s);
}

static void stop_within_its_connections(scene *s, test_process *caller)
{
    assert_no_attempt_was_spent(s);
    stop_caller(s, caller);
    assert_lacks(process_log(caller), "too many connections");
}

static void a_call_after_a_read_holds_no_connection(fixture *f)
{
    scene *s = new_scene(f);
    hold_replies(s);
    test_process *caller = start_with_connections(s, 4);
    for (int calls = 1; calls <= 3; calls++) {
        send_messages(s, textf("m%d_", calls), 1, 1, "read_first");
        wait_until(s->in_flight == calls);
    }
    send_messages(s, "other", 5, 5, "local");
    wait_for_applied(s, 5);

    s->holds = false;
    wait_for_applied(s, 8);
    stop_within_its_connections(s, caller);
}

static bool has_called(const scene *s, const char *prefix)
{
    for (int i = 0; i < s->call_count; i++)
        if (strncmp(s->calls[i].id, prefix, strlen(prefix)) == 0)
            return true;
    return false;
}

static void handlers_stuck_with_connections_leave_one_for_another(fixture *f)
{
    enum { EACH = 30 };
    scene *s = new_scene(f);
    const char *second = broker_new_consumer_topic(f->broker, 1),
               *other = broker_new_consumer_topic(f->broker, 1);
    fixture_set(f, "SECOND_TOPIC", second);
    fixture_set(f, "OTHER_TOPIC", other);
    fixture_set(f, "TXBOX_WORKERS", "16");
    hold_replies(s);
    test_process *caller = start_with_connections(s, 8);
    wait_until_ready(s);

    send_messages(s, "first", EACH, EACH, "lock_first");
    wait_until(s->in_flight >= 2);
    s->topic = second;
    send_messages(s, "second", EACH, EACH, "lock_first");
    wait_until(has_called(s, "second"));
    s->topic = other;
    send_messages(s, "other", EACH, 5, "order");
    wait_for_applied(s, EACH);

    s->holds = false;
    wait_for_applied(s, 3 * EACH);
    assert_int_equal(s->call_count, 2 * EACH);
    stop_within_its_connections(s, caller);
}

/* Every message comes twice in a row. One in ten fails after its call, and some have no key. */
static void assert_no_call_is_repeated(scene *s)
{
    enum { MESSAGES = 80, BAD = MESSAGES / 10 };
    hold_replies(s); /* so that a backlog forms, and messages commit in groups */
    test_process *caller = start_caller(s);
    for (int n = 0; n < MESSAGES; n++) {
        bool is_bad = n % 10 == 5;
        const char *key = n % 10 == 0 ? NULL : textf("k%d", is_bad ? 100 + n : n % 7);
        for (int copy = 0; copy < 2; copy++)
            broker_send(s->f->broker, .topic = s->topic, .id = textf("m%d", n), .key = key,
                        .body = is_bad ? "fail_after_call" : "order",
                        .headers = LIST("tenant", "acme"));
    }
    broker_flush(s->f->broker);
    wait_until(s->in_flight > 0);
    s->holds = false;

    wait_for_applied(s, MESSAGES - BAD);
    wait_until(count_parked(s, "state = 'dead' AND sqlstate = '22012'") == BAD);
    wait_until(metric(s, "consumer_messages_total", "duplicate") >= MESSAGES);
    stop_caller(s, caller);
    assert_no_attempt_was_spent(s);
    for (int n = 0; n < MESSAGES; n++)
        assert_int_equal(calls_for(s, textf("m%d", n)), 1);
}

static void a_duplicate_or_a_neighbours_failure_repeats_no_call(fixture *f)
{
    assert_no_call_is_repeated(new_scene(f));
}

/* No stored reply hides that the handler ran again. */
static void a_duplicate_or_a_neighbours_failure_repeats_no_idempotent_call(fixture *f)
{
    fixture_set(f, "IDEMPOTENT", "1");
    assert_no_call_is_repeated(new_scene(f));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        kafka_test(calls_in_flight_settle_near_what_the_service_can_take),
        rabbitmq_test(a_handler_that_calls_for_some_messages_applies_them_all),
        rabbitmq_test(workers_stays_a_cap),
        rabbitmq_test(a_bulkhead_stays_a_cap),
        rabbitmq_test(a_process_that_cannot_start_more_threads_goes_on),
        rabbitmq_test(a_call_after_a_read_holds_no_connection),
        rabbitmq_test(handlers_stuck_with_connections_leave_one_for_another),
        kafka_test(a_duplicate_or_a_neighbours_failure_repeats_no_call),
        rabbitmq_test(a_duplicate_or_a_neighbours_failure_repeats_no_idempotent_call),
    };
    return run_fixture_tests(tests);
}
