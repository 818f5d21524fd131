/* txbox_testing.h, used as a handler's author would. Its clock also shows the guards' long waits.
 */
#include "support/test.h"

#include <txbox_testing.h>

enum { SECOND = 1000, HOUR = 3600 * SECOND };

typedef struct {
    txbox_call_outcome outcome;
    int takes_ms, calls;
    char keys[2][40]; /* of the first two */
} gateway;

static txbox_call_outcome pretend(txbox_call *call, void *user)
{
    gateway *g = user;
    if (g->calls < 2)
        snprintf(g->keys[g->calls], sizeof g->keys[0], "%s", txbox_call_key(call));
    g->calls++;
    sleep_ms(g->takes_ms);
    return g->outcome;
}

static txbox_call_outcome charge_for_real(txbox_call *call, void *argument)
{
    (void)call, (void)argument;
    abort();
}

static txbox_outcome bill(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)user;
    const char *text = txbox_message_text(msg);
    txbox_exec(tx, "INSERT INTO invoice VALUES ($1, $2)", txbox_message_id(msg), text);
    txbox_publish(tx, &(txbox_outgoing){.topic = "invoices",
                                        .key = txbox_message_key(msg),
                                        .payload = txbox_text(text),
                                        .headers = LIST("origin", "billing")});
    if (strstr(text, "lesser_role"))
        txbox_exec(tx, "SELECT set_config('role', $1, true)",
                   txbox_message_header(msg, "role", NULL));
    for (const char *rest = text; (rest = strstr(rest, "charge")) != NULL; rest++)
        txbox_dependency_call(tx, strstr(text, "typo") ? "gatway" : "gateway",
                              &(txbox_request){.name = "charge", .run = charge_for_real});
    if (strstr(text, "broken") || (strstr(text, "flaky") && txbox_attempt(tx) < 3))
        return txbox_retry(tx, "not yet");
    if (strstr(text, "never"))
        return txbox_postpone(tx, 1, "never");
    return TXBOX_DONE;
}

static txbox_outcome reserve(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)user;
    return txbox_message_text(msg) ? TXBOX_DONE : txbox_unavailable(tx, "the warehouse is down");
}

static txbox_outcome reserve_badly(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)msg, (void)user;
    txbox_exec(tx, "SELECT 1 / 0");
    return TXBOX_DONE;
}

static void free_test(void *test)
{
    txbox_test_free(test);
}

/* `settings` is NULL or LIST(name, value, ...). */
static txbox_test *new_test(fixture *f, const char *const *settings)
{
    sql(f->db, "CREATE TABLE IF NOT EXISTS invoice (id text, body text UNIQUE INITIALLY DEFERRED)");
    txbox_consumer *consumer = txbox_consumer_new("billing");
    txbox_consumer_on(consumer, "orders", bill, NULL);
    txbox_handler_set_fallback(txbox_consumer_on(consumer, "stock", reserve, NULL), reserve_badly);
    txbox_consumer_depend_on(consumer, "gateway", TXBOX_NOT_IDEMPOTENT);
    txbox_error err;
    for (; settings != NULL && *settings != NULL; settings += 2)
        assert_int_equal(
            txbox_options_set(txbox_consumer_options(consumer), settings[0], settings[1], &err), 0);
    txbox_test *test = txbox_test_new(consumer, f->db->url, &err);
    if (test == NULL)
        fail_test("%s", err.text);
    defer(free_test, test);
    return test;
}

static const txbox_test_result *deliver(txbox_test *test, const char *id, const char *key,
                                        const char *text)
{
    const txbox_test_result *result = txbox_test_deliver(
        test,
        &(txbox_outgoing){.topic = "orders", .id = id, .key = key, .payload = txbox_text(text)});
    if (result->fate == TXBOX_TEST_BROKEN)
        fail_test("%s", result->error);
    return result;
}

static void advance(txbox_test *test, int64_t ms)
{
    txbox_error err;
    if (txbox_test_advance(test, ms, &err) != TXBOX_OK)
        fail_test("%s", err.text);
}

static void a_message_delivered_twice_is_applied_and_publishes_once(fixture *f)
{
    sql(f->db, "SELECT txbox.publish(topic => 'earlier', payload => 'x')");
    txbox_test *test = new_test(f, NULL);
    assert_int_equal(deliver(test, "1", "a", "order")->fate, TXBOX_TEST_APPLIED);
    assert_int_equal(deliver(test, "1", "a", "order")->fate, TXBOX_TEST_DUPLICATE);
    assert_string_equal(deliver(test, "1", "b", "another")->reason, "conflict");
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM invoice"), 1);

    assert_int_equal(txbox_test_published_count(test), 1);
    const txbox_message *published = txbox_test_published(test, 0);
    assert_string_equal(txbox_message_topic(published), "invoices");
    assert_string_equal(txbox_message_key(published), "a");
    assert_string_equal(txbox_message_text(published), "order");
    assert_string_equal(txbox_message_header(published, "origin", NULL), "billing");
    assert_null(txbox_test_published(test, 1));
}

static void advancing_the_clock_runs_retries_and_their_followers(fixture *f)
{
    txbox_test *test = new_test(f, LIST("retry.delay", "10h", "retry.max_delay", "10h"));
    const txbox_test_result *flaky = deliver(test, NULL, "a", "flaky");
    const txbox_test_result *follower = deliver(test, NULL, "a", "order");
    const txbox_test_result *broken = deliver(test, NULL, "b", "broken");
    assert_in_range(flaky->wait_ms, 5 * HOUR, 10 * HOUR);
    advance(test, 4 * HOUR);
    assert_int_equal(flaky->fate, TXBOX_TEST_RETRYING);
    assert_int_equal(flaky->attempts, 1);
    assert_int_equal(follower->fate, TXBOX_TEST_WAITING);
    assert_int_equal(txbox_test_published_count(test), 0);

    advance(test, 100 * HOUR);
    assert_int_equal(flaky->fate, TXBOX_TEST_APPLIED);
    assert_int_equal(follower->fate, TXBOX_TEST_APPLIED);
    assert_string_equal(txbox_message_text(txbox_test_published(test, 1)), "order");
    assert_int_equal(broken->fate, TXBOX_TEST_DEAD);
    assert_int_equal(broken->attempts, 10);
    assert_string_equal(broken->error, "not yet");

    const txbox_test_result *never = deliver(test, NULL, "c", "never");
    advance(test, 10);
    assert_int_equal(never->fate, TXBOX_TEST_RETRYING);
}

static void buckets_fill_as_the_clock_advances(fixture *f)
{
    for (int is_global = 0; is_global <= 1; is_global++) {
        txbox_test *test =
            new_test(f, LIST("limit.rate", "2/h", "limit.global", is_global ? "true" : "false"));
        assert_int_equal(deliver(test, NULL, "a", textf("a%d", is_global))->fate,
                         TXBOX_TEST_APPLIED);
        const txbox_test_result *second = deliver(test, NULL, "b", textf("b%d", is_global));
        advance(test, HOUR / 4);
        assert_string_equal(second->reason, "rate_limited");
        assert_int_equal(second->fate, TXBOX_TEST_RETRYING);
        advance(test, HOUR / 3);
        assert_int_equal(second->fate, TXBOX_TEST_APPLIED);
        assert_int_equal(second->attempts, 0);
    }
}

static void days_of_outage_spend_nothing_however_it_shows(fixture *f)
{
    txbox_test *test = new_test(f, LIST("retry.delay", "4h", "retry.max_delay", "4h"));
    assert_false(txbox_test_stub(test, "gatway", pretend, NULL));
    gateway g = {0};
    assert_true(txbox_test_stub(test, "gateway", pretend, &g));
    for (int owns_up = 0; owns_up <= 1; owns_up++) {
        g.outcome = owns_up ? TXBOX_CALL_UNAVAILABLE : TXBOX_CALL_FAILED;
        const txbox_test_result *delayed = deliver(test, NULL, "a", textf("charge %d", owns_up));
        advance(test, 72 * HOUR);
        assert_int_equal(delayed->fate, TXBOX_TEST_RETRYING);
        assert_int_equal(delayed->attempts, 0);
        g.outcome = TXBOX_CALL_SUCCESS;
        advance(test, 4 * HOUR);
        assert_int_equal(delayed->fate, TXBOX_TEST_APPLIED);
    }
}

static void a_fallback_whose_sql_fails_leaves_the_message_waiting(fixture *f)
{
    txbox_test *test = new_test(f, LIST("breaker.consecutive", "3", "breaker.open_for", "1h"));
    txbox_outgoing order = {.topic = "stock"};
    for (int i = 0; i < 3; i++)
        txbox_test_deliver(test, &order);
    const txbox_test_result *waiting = txbox_test_deliver(test, &order);
    assert_string_equal(waiting->reason, "breaker_open");
    assert_int_equal(waiting->attempts, 0);
}

static void a_long_run_of_successes_changes_nothing_about_when_a_breaker_opens(fixture *f)
{
    txbox_test *test = new_test(f, LIST("breaker.failure_rate", "3%", "breaker.open_for", "1h"));
    txbox_outgoing good = {.topic = "stock", .payload = txbox_text("x")}, bad = {.topic = "stock"};
    /* Two failures in a hundred calls keep it closed, twice over. A third opens it. */
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 110; i++)
            assert_int_equal(txbox_test_deliver(test, &good)->fate, TXBOX_TEST_APPLIED);
        txbox_test_deliver(test, &bad);
        txbox_test_deliver(test, &bad);
    }
    assert_int_equal(txbox_test_deliver(test, &good)->fate, TXBOX_TEST_APPLIED);
    txbox_test_deliver(test, &bad);
    assert_string_equal(txbox_test_deliver(test, &good)->reason, "breaker_open");
}

static void slow_calls_open_the_circuit(fixture *f)
{
    txbox_test *test =
        new_test(f, LIST("dependency.gateway.breaker.slow_rate", "100%", "breaker.slow_call", "1ms",
                         "breaker.min_calls", "3", "breaker.open_for", "1h"));
    gateway g = {TXBOX_CALL_SUCCESS, .takes_ms = 2};
    txbox_test_stub(test, "gateway", pretend, &g);
    for (int i = 0; i < 3; i++)
        assert_int_equal(deliver(test, NULL, NULL, textf("charge %d", i))->fate,
                         TXBOX_TEST_APPLIED);
    const txbox_test_result *waiting = deliver(test, NULL, NULL, "charge");
    advance(test, HOUR / 4);
    assert_string_equal(waiting->reason, "breaker_open");
    assert_int_equal(g.calls, 3);
    advance(test, HOUR);
    assert_int_equal(waiting->fate, TXBOX_TEST_APPLIED);
    assert_int_equal(g.calls, 4);
}

static void idempotency_keys_never_change_and_differ_for_each_call(fixture *f)
{
    txbox_test *test = new_test(f, NULL);
    gateway g = {TXBOX_CALL_SUCCESS};
    txbox_test_stub(test, "gateway", pretend, &g);
    const txbox_test_result *twice = deliver(test, "1", "a", "flaky charge charge");
    advance(test, HOUR);
    assert_int_equal(twice->fate, TXBOX_TEST_APPLIED);
    assert_int_equal(g.calls, 2);
    assert_string_equal(g.keys[0], "604c9401-8816-412a-bd74-da30962aafbc");
    assert_string_equal(g.keys[1], "0fb2da32-7f87-41b7-b745-96dd2a04b8b6");

    const txbox_test_result *typo = deliver(test, "2", "b", "charge typo");
    assert_int_equal(typo->fate, TXBOX_TEST_DEAD);
    assert_contains(typo->error, "\"gatway\": it was not declared");
}

static void a_handler_that_takes_a_lesser_role_can_still_call(fixture *f)
{
    const char *role = db_new_role(f->db);
    sql(db_as_superuser(f->db), "GRANT %s TO %s", role, f->db->name);
    txbox_test *test = new_test(f, NULL);
    txbox_test_stub(test, "gateway", pretend, &(gateway){TXBOX_CALL_SUCCESS});
    txbox_outgoing order = {.topic = "orders",
                            .payload = txbox_text("lesser_role charge"),
                            .headers = LIST("role", role)};
    assert_int_equal(txbox_test_deliver(test, &order)->fate, TXBOX_TEST_APPLIED);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.call"), 0);
}

static void an_exported_dead_letter_is_rehearsed_and_rolled_back(fixture *f)
{
    txbox_test *test = new_test(f, LIST("retry.max_attempts", "1"));
    txbox_test_stub(test, "gateway", pretend, &(gateway){TXBOX_CALL_UNKNOWN});
    sql(f->db, "INSERT INTO invoice VALUES ('old', 'taken')");
    assert_string_equal(deliver(test, "1", "a", "taken")->reason, "bad_data");
    assert_string_equal(deliver(test, "2", "b", "charge")->reason, "in_doubt");
    const char *path = scratch_file("dead.jsonl", txbox_output(f, "dlq", "export"));

    test = new_test(f, NULL);
    assert_contains(txbox_test_rehearse(test, path, "1")->error, "invoice_body_key");
    assert_contains(txbox_test_rehearse(test, path, "2")->error, "txbox_test_stub");
    gateway g = {TXBOX_CALL_SUCCESS};
    txbox_test_stub(test, "gateway", pretend, &g);
    assert_int_equal(txbox_test_rehearse(test, path, "2")->fate, TXBOX_TEST_APPLIED);
    assert_int_equal(g.calls, 1);
    assert_string_equal(txbox_message_text(txbox_test_published(test, 0)), "charge");

    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM invoice"), 1);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.outbox"), 0);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.parked WHERE state = 'dead'"), 2);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.call WHERE outcome IS NULL"), 1);

    assert_contains(txbox_test_rehearse(test, path, "3")->error, "no message with the id 3");
    assert_contains(txbox_test_rehearse(test, scratch_file("bad", "\n{"), NULL)->error, "line 2");
    assert_int_equal(txbox_test_rehearse(test, "/no/such/file", NULL)->fate, TXBOX_TEST_BROKEN);
}

static void a_message_that_no_broker_could_deliver_is_reported(fixture *f)
{
    txbox_test *test = new_test(f, NULL);
    const struct {
        txbox_outgoing message;
        const char *cause;
    } cases[] = {
        {{.key = "a"}, "topic"},
        {{.topic = "stock", .payload = txbox_int(7)}, "payload"},
        {{.topic = "stock", .headers = LIST("tenant")}, "header"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const txbox_test_result *result = txbox_test_deliver(test, &cases[i].message);
        assert_int_equal(result->fate, TXBOX_TEST_BROKEN);
        assert_contains(result->error, cases[i].cause);
    }
}

static void a_mistake_in_setting_up_is_reported(fixture *f)
{
    txbox_consumer *consumer = txbox_consumer_new("billing");
    txbox_consumer_on(consumer, "orders", bill, NULL);
    txbox_consumer_depend_on(consumer, "card-gateway", TXBOX_IDEMPOTENT);
    txbox_consumer_depend_on(consumer, "Card_Gateway", TXBOX_IDEMPOTENT);
    txbox_error err;
    assert_null(txbox_test_new(consumer, f->db->url, &err));
    assert_contains(err.text, "declared twice");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        database_test(a_message_delivered_twice_is_applied_and_publishes_once),
        database_test(advancing_the_clock_runs_retries_and_their_followers),
        database_test(buckets_fill_as_the_clock_advances),
        database_test(days_of_outage_spend_nothing_however_it_shows),
        database_test(a_fallback_whose_sql_fails_leaves_the_message_waiting),
        database_test(a_long_run_of_successes_changes_nothing_about_when_a_breaker_opens),
        database_test(slow_calls_open_the_circuit),
        database_test(idempotency_keys_never_change_and_differ_for_each_call),
        database_test(a_handler_that_takes_a_lesser_role_can_still_call),
        database_test(an_exported_dead_letter_is_rehearsed_and_rolled_back),
        database_test(a_message_that_no_broker_could_deliver_is_reported),
        database_test(a_mistake_in_setting_up_is_reported),
    };
    return run_fixture_tests(tests);
}
