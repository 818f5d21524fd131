/* examples/payments, whole: its API, the relay, its worker, and the services that it calls. */
#include "core/http/server.h"
#include "risk_service.h"
#include "support/test.h"

#include <pthread.h>

#define EXAMPLE TXBOX_TEST_PROGRAMS "/payments_example/"

enum { CHARGES_MAX = 32 };

typedef struct {
    fixture *f;
    const char *topic;
    int api_port;
    risk_service *risk;

    txbox_http_server *services; /* the gateway, and rates */
    atomic_bool rates_are_down;
    atomic_bool gateway_holds_replies, rates_hold_replies;
    atomic_int gateway_calls, rates_calls, charges;
    pthread_mutex_t lock;
    char keys[CHARGES_MAX][40];
} shop;

/* Returns the number of the charge that was made under this key. */
static int charge_once(shop *s, const char *key)
{
    pthread_mutex_lock(&s->lock);
    int i = 0;
    while (i < s->charges && strcmp(s->keys[i], key) != 0)
        i++;
    if (i == s->charges)
        snprintf(s->keys[s->charges++], sizeof s->keys[i], "%s", key);
    s->gateway_calls++;
    pthread_mutex_unlock(&s->lock);
    return i + 1;
}

static void serve(txbox_http_call *call, const txbox_http_request *request, void *user)
{
    shop *s = user;
    char body[32] = "0.92";
    unsigned status = s->rates_are_down ? 503 : 200;
    if (strcmp(request->path, "/charges") == 0) {
        status = 201;
        snprintf(body, sizeof body, "ch_%d",
                 charge_once(s, txbox_http_header(call, "Idempotency-Key")));
        while (s->gateway_holds_replies)
            sleep_ms(5);
    } else {
        s->rates_calls++;
        while (s->rates_hold_replies)
            sleep_ms(5);
    }
    txbox_http_reply(call, status, "text/plain", txbox_bytes_of(body), NULL);
}

static void stop_services(void *user)
{
    shop *s = user;
    s->gateway_holds_replies = false;
    s->rates_hold_replies = false;
    txbox_http_stop(s->services);
}

static shop *open_api(fixture *f)
{
    shop *s = test_memory(sizeof *s);
    s->f = f;
    s->topic = f->broker ? broker_new_consumer(f->broker) : "payments";
    s->api_port = free_port();
    sql(f->db, "%s", read_file(TXBOX_SOURCE_DIR "/examples/payments/schema.sql"));
    fixture_set(f, "PAYMENTS_TOPIC", s->topic);
    start_program(f, EXAMPLE "payments_api", textf("%d", s->api_port));
    wait_until(http_get(s->api_port, "/").status == 404);
    return s;
}

static shop *open_shop(fixture *f)
{
    shop *s = open_api(f);
    if (f->broker->is_kafka)
        broker_create_topic(f->broker, s->topic, 2, NULL);
    s->risk = start_risk_service();
    pthread_mutex_init(&s->lock, NULL);
    txbox_error err;
    int port = free_port();
    assert_int_equal(txbox_http_start(&s->services, textf("127.0.0.1:%d", port), serve, s, &err),
                     TXBOX_OK);
    defer(stop_services, s);

    fixture_set(f, "GATEWAY_URL", textf("http://127.0.0.1:%d", port));
    fixture_set(f, "RATES_URL", textf("http://127.0.0.1:%d/rates", port));
    fixture_set(f, "RISK_URL", textf("http://127.0.0.1:%d", s->risk->port));
    fixture_set(f, "no_proxy", "127.0.0.1");
    fixture_set(f, "TXBOX_RETRY_DELAY", "20ms");
    fixture_set(f, "TXBOX_DEPENDENCY_RATES_CALL_TIMEOUT", "10s");
    start_txbox(f, "relay");
    return s;
}

static test_process *start_worker(shop *s)
{
    test_process *worker = start_program(s->f, EXAMPLE "payments_worker");
    broker_wait_for_consumer(s->f->broker, s->topic);
    return worker;
}

static http_reply post(shop *s, const char *account, const char *key, const char *body)
{
    return http_request("POST", s->api_port, "/payments",
                        LIST(textf("Account: %s", account), textf("Idempotency-Key: %s", key)),
                        body);
}

/* Tests tell payments apart by their amounts. */
static void pay(shop *s, int cents, const char *currency)
{
    const char *body = textf("{\"cents\": %d, \"currency\": \"%s\"}", cents, currency);
    assert_int_equal(post(s, "ada", textf("k%d", cents), body).status, 201);
}

static void wait_for_payment(shop *s, int cents, const char *state_rate_and_receipt)
{
    wait_for_text(s->f->db, state_rate_and_receipt,
                  "SELECT concat_ws(' ', state, euro_rate, receipt) FROM payment WHERE cents = %d",
                  cents);
}

static void a_repeat_gets_the_same_response_and_another_amount_gets_409(fixture *f)
{
    shop *s = open_api(f);
    http_reply first = post(s, "ada", "k", "{\"cents\": 1999, \"currency\": \"USD\"}");
    http_reply repeat = post(s, "ada", "k", "{\"currency\":\"USD\",\"cents\":1999}");
    assert_int_equal(first.status, 201);
    assert_contains(first.body, sql_text(f->db, "SELECT id FROM payment"));
    assert_int_equal(repeat.status, 201);
    assert_string_equal(repeat.body, first.body);
    assert_int_equal(post(s, "ada", "k", "{\"cents\": 2000, \"currency\": \"USD\"}").status, 409);
    assert_int_equal(post(s, "ada", "j", "{\"cents\": -1, \"currency\": \"USD\"}").status, 400);
    assert_int_equal(post(s, "ada", "j", "{").status, 400);
    assert_int_equal(http_post(s->api_port, "/payments", "{}").status, 400);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM payment"), 1);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.outbox"), 1);

    http_reply other = post(s, "bob", "k", "{\"cents\": 1999, \"currency\": \"USD\"}");
    assert_int_equal(other.status, 201);
    assert_string_not_equal(other.body, first.body);
}

static void past_its_quota_an_account_gets_429_and_keeps_its_key(fixture *f)
{
    shop *s = open_api(f);
    for (int cents = 1; cents <= 10; cents++)
        pay(s, cents, "USD");
    http_reply refused = post(s, "ada", "k11", "{\"cents\": 11, \"currency\": \"USD\"}");
    assert_int_equal(refused.status, 429);
    const char *retry_after = strstr(refused.headers, "Retry-After: ");
    assert_non_null(retry_after);
    assert_in_range(strtol(strchr(retry_after, ' '), NULL, 10), 1, 60);
    pay(s, 10, "USD");

    sql(f->db, "UPDATE quota SET resets_at = now()");
    pay(s, 11, "USD");
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM payment"), 11);
}

static void a_payment_is_screened_under_a_deadline_and_charged(fixture *f)
{
    shop *s = open_shop(f);
    test_process *worker = start_worker(s);
    s->risk->is_silent = true;
    pay(s, 1999, "USD");
    wait_until(s->risk->calls >= 1);
    assert_true(s->risk->last_limit_ms <= 2000);
    s->risk->is_silent = false;
    wait_for_payment(s, 1999, "charged 0.92 ch_1");
    assert_contains(process_log(worker), "DEADLINE_EXCEEDED");

    pay(s, 5000000, "USD");
    wait_for_payment(s, 5000000, "declined");
    assert_int_equal(s->gateway_calls, 1);
    assert_int_equal(process_stop(worker), 0);
}

static void rates_degrade_to_a_fresh_cache_but_never_to_a_stale_one(fixture *f)
{
    shop *s = open_shop(f);
    start_worker(s);
    pay(s, 1, "USD");
    wait_for_payment(s, 1, "charged 0.92 ch_1");
    s->rates_are_down = true;
    pay(s, 2, "USD");
    wait_for_payment(s, 2, "charged 0.92 ch_2");
    pay(s, 3, "CHF");
    wait_for_payment(s, 3, "charged ch_3");
    sql(f->db, "UPDATE cached_rate SET fetched_at = now() - interval '61 minutes'");
    pay(s, 4, "USD");
    wait_for_payment(s, 4, "charged ch_4");
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.claim WHERE degraded"), 3);
}

static void a_lost_response_charges_once(fixture *f)
{
    shop *s = open_shop(f);
    fixture_set(f, "TXBOX_DEPENDENCY_GATEWAY_CALL_TIMEOUT", "500ms");
    s->gateway_holds_replies = true;
    start_worker(s);
    pay(s, 1999, "USD");
    wait_until(s->gateway_calls >= 2);
    s->gateway_holds_replies = false;
    wait_for_payment(s, 1999, "charged 0.92 ch_1");
    assert_int_equal(s->charges, 1);
}

/* The table's lock is to be had only if no open transaction has so much as read it. */
static void decline_during_the_call(shop *s)
{
    sql(s->f->db, "BEGIN; SET LOCAL lock_timeout = '5s'; LOCK payment;"
                  "UPDATE payment SET state = 'declined'; COMMIT");
}

static void a_payment_that_is_declined_while_it_is_screened_is_not_charged(fixture *f)
{
    shop *s = open_shop(f);
    s->rates_hold_replies = true;
    start_worker(s);
    pay(s, 1999, "USD");
    wait_until(s->rates_calls >= 1);
    decline_during_the_call(s);
    s->rates_hold_replies = false;
    wait_for_text(f->db, "applied", "SELECT string_agg(state, ' ') FROM txbox.consumed");
    wait_for_payment(s, 1999, "declined");
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.outbox"), 1);
}

static void a_payment_that_is_declined_while_it_is_charged_asks_for_a_refund(fixture *f)
{
    shop *s = open_shop(f);
    s->gateway_holds_replies = true;
    start_worker(s);
    pay(s, 1999, "USD");
    wait_until(s->gateway_calls >= 1);
    decline_during_the_call(s);
    s->gateway_holds_replies = false;
    wait_for_int(f->db, 1, "SELECT count(*) FROM txbox.parked WHERE state = 'dead'");
    assert_contains(sql_text(f->db, "SELECT error FROM txbox.parked"), "refund ch_1");
    wait_for_payment(s, 1999, "declined 0.92");
}

/* The worker's COMMIT may already be on its way, so its transaction is ended for it too. */
static void kill_when_blocked(shop *s, test_process *worker, test_db *blocker)
{
    const char *blocked = textf("FROM pg_stat_activity WHERE %d = ANY (pg_blocking_pids(pid))",
                                PQbackendPID(blocker->conn));
    wait_for_int(s->f->db, 1, "SELECT count(*) %s", blocked);
    process_kill(worker);
    sql(s->f->db, "SELECT pg_terminate_backend(pid, 60000) %s", blocked);
    sql(blocker, "ROLLBACK");
}

static void a_crash_before_the_call_charges_once(fixture *f)
{
    shop *s = open_shop(f);
    test_process *worker = start_worker(s);
    const char *id = sql_text(f->db, "INSERT INTO payment (account, cents, currency, state)"
                                     " VALUES ('ada', 1999, 'USD', 'approved') RETURNING id");
    test_db *blocker = db_connect(f->db->url);
    sql(blocker, "BEGIN; LOCK payment");
    sql(f->db, "SELECT txbox.publish(topic => '%s', type => 'approved', payload => '%s')", s->topic,
        id);
    kill_when_blocked(s, worker, blocker);
    assert_int_equal(s->gateway_calls, 0);

    start_worker(s);
    wait_for_payment(s, 1999, "charged ch_1");
    assert_int_equal(s->gateway_calls, 1);
}

static void a_crash_after_the_call_charges_once(fixture *f)
{
    shop *s = open_shop(f);
    sql(f->db, "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS"
               " 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END';"
               "CREATE TRIGGER stall BEFORE UPDATE OF receipt ON payment"
               " FOR EACH ROW EXECUTE FUNCTION stall()");
    test_db *blocker = db_connect(f->db->url);
    sql(blocker, "BEGIN; SELECT pg_advisory_xact_lock(1)");
    test_process *worker = start_worker(s);
    pay(s, 1999, "USD");
    kill_when_blocked(s, worker, blocker);
    assert_int_equal(s->charges, 1);

    start_worker(s);
    wait_for_payment(s, 1999, "charged 0.92 ch_1");
    assert_true(s->gateway_calls >= 2);
    assert_int_equal(s->charges, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        database_test(a_repeat_gets_the_same_response_and_another_amount_gets_409),
        database_test(past_its_quota_an_account_gets_429_and_keeps_its_key),
        broker_test(a_payment_is_screened_under_a_deadline_and_charged),
        broker_test(rates_degrade_to_a_fresh_cache_but_never_to_a_stale_one),
        broker_test(a_lost_response_charges_once),
        broker_test(a_payment_that_is_declined_while_it_is_screened_is_not_charged),
        broker_test(a_payment_that_is_declined_while_it_is_charged_asks_for_a_refund),
        broker_test(a_crash_before_the_call_charges_once),
        broker_test(a_crash_after_the_call_charges_once),
    };
    return run_fixture_tests(tests);
}
