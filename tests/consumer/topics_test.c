/* One id on two topics is two messages, and what 0.1 stored without a topic still counts. */
#include "core/base/identity.h"
#include "scene.h"

#include <txbox_testing.h>

enum { HOUR = 3600 * 1000 };

/* Of the first charge for id 1. */
#define LEGACY_KEY "45fb0fc4-a1d0-408a-806d-e15264bc963a"
#define ORDERS_KEY "604c9401-8816-412a-bd74-da30962aafbc"
#define REFUNDS_KEY "8a342b17-659a-44e5-852f-c0214e3c765b"

#define UUID "0193a5c8-7e01-7c3d-8f00-5b2e9d4a61f7"
#define BILLING "txbox.owner_id('consumer', 'billing')"

typedef struct {
    txbox_test *test;
    txbox_call_outcome outcome;
    const char *keys; /* of all calls, each with a space after it */
} shop;

static txbox_call_outcome charge(txbox_call *call, void *argument)
{
    shop *s = argument;
    s->keys = textf("%s%s ", s->keys, txbox_call_key(call));
    return s->outcome;
}

static txbox_outcome bill(txbox_tx *tx, const txbox_message *msg, void *user)
{
    const char *text = txbox_message_text(msg);
    if (strstr(text, "charge"))
        txbox_dependency_call(tx, "gateway",
                              &(txbox_request){.name = "charge", .run = charge, .argument = user});
    if (strstr(text, "flaky") && txbox_attempt(tx) == 1)
        return txbox_retry(tx, "not yet");
    return strstr(text, "reject") ? txbox_reject(tx, "no") : TXBOX_DONE;
}

static void free_test(void *test)
{
    txbox_test_free(test);
}

static shop *open_shop(fixture *f, const char *name, txbox_idempotence idempotence)
{
    shop *s = test_memory(sizeof *s);
    *s = (shop){.outcome = TXBOX_CALL_SUCCESS, .keys = ""};
    txbox_consumer *consumer = txbox_consumer_new(name);
    txbox_consumer_on(consumer, "orders", bill, s);
    txbox_consumer_on(consumer, "refunds", bill, s);
    txbox_consumer_depend_on(consumer, "gateway", idempotence);
    txbox_error err;
    s->test = txbox_test_new(consumer, f->db->url, &err);
    if (s->test == NULL)
        fail_test("%s", err.text);
    defer(free_test, s->test);
    return s;
}

static const txbox_test_result *deliver(shop *s, const char *topic, const char *id,
                                        const char *text)
{
    const txbox_test_result *result = txbox_test_deliver(
        s->test, &(txbox_outgoing){.topic = topic, .id = id, .payload = txbox_text(text)});
    if (result->fate == TXBOX_TEST_BROKEN)
        fail_test("%s", result->error);
    return result;
}

static void run_retries(shop *s)
{
    txbox_error err;
    if (txbox_test_advance(s->test, HOUR, &err) != TXBOX_OK)
        fail_test("%s", err.text);
}

static const char *traced(fixture *f, const char *id)
{
    return sql_text(f->db,
                    "SELECT string_agg(concat_ws(' ', topic, state), ', ' ORDER BY topic) "
                    "FROM txbox.trace('%s')",
                    id);
}

static const char *looked_up(fixture *f, const char *id)
{
    return sql_text(f->db,
                    "SELECT string_agg(id || ' ' || state, ', ') FROM txbox.consumed "
                    "WHERE consumer = 'billing' AND claim_id = txbox.claim_id('%s')",
                    id);
}

static void expire_claims(fixture *f)
{
    sql(f->db, "UPDATE txbox.claim SET claimed_at = now() - interval '16 days';"
               "UPDATE txbox.consumer SET behind_until = now(), sweep_at = now();"
               "SELECT txbox.sweep_claims(" BILLING ")");
}

static void one_id_on_two_topics_is_applied_once_on_each(fixture *f)
{
    scene s = scene_set(f, 1);
    const char *other = broker_new_consumer_topic(f->broker, 1);
    fixture_set(f, "OTHER_TOPIC", other);
    test_process *consumer = scene_start(&s, "one");
    const char *const *ids = LIST("7", "7", "8");
    for (; *ids != NULL; ids++) {
        scene_publish(&s, .id = *ids, .key = "a", .body = "ten euros");
        broker_publish(f->broker, .topic = other, .id = *ids, .key = "a", .body = "ten euros");
    }
    wait_for_int(f->db, 2, "SELECT count(*) FROM applied WHERE id = '8'");
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM applied WHERE id = '7'"), 2);
    assert_parked(f->db, "");
    assert_int_equal(process_stop(consumer), 0);
}

static void each_topic_has_its_own_conflicts_trace_and_expiry(fixture *f)
{
    shop *s = open_shop(f, "billing", TXBOX_IDEMPOTENT);
    assert_int_equal(deliver(s, "orders", UUID, "reject")->fate, TXBOX_TEST_DEAD);
    assert_int_equal(deliver(s, "refunds", UUID, "other bytes")->fate, TXBOX_TEST_APPLIED);
    assert_string_equal(traced(f, UUID), "orders parked, refunds applied");
    sql(f->db, "UPDATE txbox.claim SET degraded = true WHERE scope = txbox.topic_scope(" BILLING
               ", 'refunds')");
    assert_string_equal(
        sql_text(f->db, "SELECT string_agg(topic, ',') FROM txbox.consumed WHERE degraded"),
        "refunds");

    expire_claims(f);
    assert_string_equal(sql_text(f->db, "SELECT string_agg(topic, ',') FROM txbox.consumed"),
                        "orders");
    assert_string_equal(deliver(s, "orders", UUID, "other bytes")->reason, "conflict");
}

static void a_purged_letter_is_imported_again_beside_its_namesake(fixture *f)
{
    shop *s = open_shop(f, "billing", TXBOX_IDEMPOTENT);
    deliver(s, "orders", UUID, "reject");
    deliver(s, "refunds", UUID, "other bytes");
    const char *export =
        scratch_file("export", txbox_output(f, "dlq", "export", "--consumer", "billing"));
    txbox_output(f, "dlq", "discard", "--consumer", "billing", "--yes");
    txbox_output(f, "dlq", "purge", "--consumer", "billing", "--yes");
    assert_string_equal(traced(f, UUID), "orders purged, refunds applied");
    txbox_output(f, "dlq", "import", export);
    assert_parked(f->db, UUID ":dead:1:rejected");
}

static void a_purged_letters_calls_expire_with_its_claim(fixture *f)
{
    shop *s = open_shop(f, "billing", TXBOX_NOT_IDEMPOTENT);
    deliver(s, "orders", UUID, "charge, then reject");
    txbox_output(f, "dlq", "discard", "--consumer", "billing", "--yes");
    txbox_output(f, "dlq", "purge", "--consumer", "billing", "--yes");
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.call"), 1);
    expire_claims(f);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.call"), 0);
}

static void ids_that_resemble_a_uuid_are_other_messages(fixture *f)
{
    shop *s = open_shop(f, "billing", TXBOX_IDEMPOTENT);
    const char *const *ids =
        LIST(UUID, "0193A5C8-7E01-7C3D-8F00-5B2E9D4A61F7", "0193a5c87e017c3d8f005b2e9d4a61f7",
             "0193a5c87-e01-7c3d-8f00-5b2e9d4a61f7", "0193a5c8-7e01-7c3d-8f00-5b2e9d4a61--",
             "0193a5c8-7e01-7c3d-8f00-5b2e9d4a61g7", textf("{%s}", UUID));
    for (; *ids != NULL; ids++) {
        assert_int_equal(deliver(s, "orders", *ids, "")->fate, TXBOX_TEST_APPLIED);
        assert_int_equal(deliver(s, "orders", *ids, "")->fate, TXBOX_TEST_DUPLICATE);
        assert_string_equal(looked_up(f, *ids), textf("%s applied", *ids));
    }
    assert_int_equal(sql_int(f->db, "SELECT min(length(id)) FROM txbox.claim"), 17);
    /* A ninth column would take it over 64. */
    assert_in_range(sql_int(f->db, "SELECT min(pg_column_size(claim)) FROM txbox.claim"), 1, 64);
}

/* PostgreSQL compiles a query that it expects to cost more, however quick it turns out to be. */
static void a_look_up_among_many_claims_is_too_cheap_to_compile(fixture *f)
{
    sql(f->db, "INSERT INTO txbox.claim (scope, id) SELECT scope, int4send(n) "
               "FROM txbox.topic_scope(" BILLING ", 'orders') scope, generate_series(1, 50000) n;"
               "ANALYZE txbox.claim, txbox.claim_scope, txbox.owner");
    const char *const *queries = LIST(
        "txbox.consumed WHERE consumer = 'billing' AND claim_id = txbox.claim_id('7')",
        "txbox.consumed JOIN generate_series(1, 3) n ON claim_id = txbox.claim_id(int4send(n))");
    for (; *queries != NULL; queries++) {
        const char *plan = sql_text(f->db, "EXPLAIN SELECT state FROM %s", *queries);
        assert_in_range(strtol(strstr(plan, "..") + 2, NULL, 10), 1, 500);
    }
}

/* UUIDs and their packed forms, each whole and with one byte replaced. */
static void swapping_an_id_twice_gives_it_back(fixture *f)
{
    assert_int_equal(
        sql_int(f->db,
                "SELECT count(*) FROM unnest(ARRAY['" UUID "', txbox.claim_id('" UUID "')]) form, "
                "generate_series(0, length(form) - 1) place, generate_series(0, 255) byte, "
                "set_byte(form, place, byte) id "
                "WHERE txbox.swap_uuid_form(txbox.swap_uuid_form(id)) = id"),
        (36 + 17) * 256);
}

static void each_topic_has_its_own_keys_and_calls(fixture *f)
{
    shop *s = open_shop(f, "billing", TXBOX_NOT_IDEMPOTENT);
    const txbox_test_result *order = deliver(s, "orders", "1", "flaky charge");
    const txbox_test_result *refund = deliver(s, "refunds", "1", "flaky charge");
    run_retries(s);
    assert_true(order->fate == TXBOX_TEST_APPLIED && refund->fate == TXBOX_TEST_APPLIED);
    assert_string_equal(s->keys, ORDERS_KEY " " REFUNDS_KEY " ");

    s->outcome = TXBOX_CALL_UNKNOWN;
    assert_string_equal(deliver(s, "orders", "2", "charge")->reason, "in_doubt");
    s->outcome = TXBOX_CALL_SUCCESS;
    assert_int_equal(deliver(s, "refunds", "2", "charge")->fate, TXBOX_TEST_APPLIED);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.call WHERE topic = 'orders'"), 1);
}

static void a_renamed_consumer_keeps_its_keys(fixture *f)
{
    sql(f->db, "INSERT INTO txbox.owner (kind, name, first_name) VALUES ('consumer', 'payments', "
               "'billing')");
    shop *s = open_shop(f, "payments", TXBOX_IDEMPOTENT);
    deliver(s, "orders", "1", "charge");
    assert_string_equal(s->keys, ORDERS_KEY " ");
}

/* ---- After 0.1 ---- */

static void install_first_release(fixture *f)
{
    sql(f->db, "%s", read_file(TXBOX_SOURCE_DIR "/schema/tables/026_baseline.sql"));
    sql(f->db, "INSERT INTO txbox.migration VALUES (26, 'retirement') ON CONFLICT DO NOTHING;"
               "INSERT INTO txbox.owner (kind, name) VALUES ('consumer', 'billing');"
               "INSERT INTO txbox.consumer SELECT id, '{orders,refunds}', '15 days' "
               "FROM txbox.owner WHERE name = 'billing'");
}

static void store_claim(fixture *f, const char *id, const char *text)
{
    sql(f->db,
        "INSERT INTO txbox.claim (owner, id, digest) SELECT owner, '%s', %lld FROM txbox.consumer",
        id, (long long)txbox_digest(txbox_bytes_of(text)));
}

static void store_retry(fixture *f, const char *text)
{
    store_claim(f, "1", text);
    sql(f->db,
        "INSERT INTO txbox.parked (owner, state, due_at, attempts, size, topic, id, payload) "
        "SELECT owner, 'retrying', now(), 1, 1, 'orders', '1', '%s' FROM txbox.consumer",
        text);
}

static void store_call(fixture *f, const char *outcome)
{
    sql(f->db,
        "INSERT INTO txbox.call (owner, id, key, xact, dependency, name, outcome) "
        "SELECT owner, '1', '" LEGACY_KEY "', '3', 'gateway', 'charge', %s FROM txbox.consumer",
        outcome);
}

static shop *upgrade(fixture *f, txbox_idempotence idempotence)
{
    db_migrate(f->db);
    return open_shop(f, "billing", idempotence);
}

static void backdate_upgrade(fixture *f)
{
    sql(f->db, "UPDATE txbox.owner SET upgraded_at = upgraded_at - interval '1 year';"
               "UPDATE txbox.parked SET parked_at = parked_at - interval '1 year';"
               "UPDATE txbox.call SET began_at = began_at - interval '1 year'");
}

static void claims_without_a_topic_stop_duplicates_until_they_expire(fixture *f)
{
    install_first_release(f);
    store_claim(f, UUID, "ten euros");
    const char *files = "SELECT pg_relation_filenode('txbox.claim') || ' ' || "
                        "pg_relation_filenode('txbox.claim_pkey')";
    const char *before = sql_text(f->db, "%s", files);
    shop *s = upgrade(f, TXBOX_IDEMPOTENT);
    assert_string_equal(sql_text(f->db, "%s", files), before);

    assert_int_equal(deliver(s, "orders", "8", "ten euros")->fate, TXBOX_TEST_APPLIED);
    assert_int_equal(deliver(s, "orders", UUID, "ten euros")->fate, TXBOX_TEST_DUPLICATE);
    assert_int_equal(deliver(s, "refunds", UUID, "ten euros")->fate, TXBOX_TEST_DUPLICATE);
    assert_string_equal(traced(f, UUID), "applied");
    assert_string_equal(looked_up(f, UUID), UUID " applied");
    assert_string_equal(deliver(s, "orders", UUID, "nine euros")->reason, "conflict");
    assert_int_equal(deliver(s, "orders", UUID, "nine euros")->fate, TXBOX_TEST_DUPLICATE);

    const char *legacy_scopes = "SELECT count(*) FROM txbox.claim_scope WHERE topic IS NULL";
    expire_claims(f);
    assert_int_equal(sql_int(f->db, "%s", legacy_scopes), 1);
    sql(f->db, "DELETE FROM txbox.parked");
    expire_claims(f);
    assert_int_equal(sql_int(f->db, "%s", legacy_scopes), 0);
}

static void what_users_built_on_claim_id_stays_right(fixture *f)
{
    install_first_release(f);
    store_claim(f, UUID, "ten euros");
    sql(f->db, "CREATE VIEW wanted AS SELECT txbox.claim_id('" UUID "');"
               "CREATE TABLE paid (id bytea); CREATE INDEX stale ON paid (txbox.claim_id(id))");
    assert_contains(run_txbox(f, "migrate").err, "make it again afterwards: index stale");
    sql(f->db, "DROP INDEX stale");
    db_migrate(f->db);

    const char *reader = db_new_role(f->db);
    sql(f->db,
        "CREATE VIEW seen AS SELECT state FROM txbox.consumed NATURAL JOIN wanted;"
        "GRANT SELECT ON seen TO %s",
        reader);
    assert_string_equal(sql_text(db_connect(url_with_user(f->db->url, reader)), "TABLE seen"),
                        "applied");
}

static void a_message_parked_before_the_upgrade_keeps_its_key(fixture *f)
{
    install_first_release(f);
    store_retry(f, "charge");
    shop *s = upgrade(f, TXBOX_IDEMPOTENT);
    backdate_upgrade(f);
    run_retries(s);
    assert_string_equal(s->keys, LEGACY_KEY " ");
}

static void a_reply_stored_before_the_upgrade_stands_in_for_the_call(fixture *f)
{
    install_first_release(f);
    store_call(f, "'success'");
    shop *s = upgrade(f, TXBOX_NOT_IDEMPOTENT);
    backdate_upgrade(f);
    assert_int_equal(deliver(s, "refunds", "1", "no call")->fate, TXBOX_TEST_APPLIED);
    const txbox_test_result *order = deliver(s, "orders", "1", "flaky charge");
    run_retries(s);
    assert_int_equal(order->fate, TXBOX_TEST_APPLIED);
    assert_string_equal(s->keys, "");
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.call"), 0);
}

static void a_call_in_doubt_at_the_upgrade_waits_for_an_override(fixture *f)
{
    install_first_release(f);
    store_call(f, "NULL");
    shop *s = upgrade(f, TXBOX_NOT_IDEMPOTENT);
    backdate_upgrade(f);
    assert_contains(deliver(s, "orders", "1", "charge")->error, LEGACY_KEY);
    assert_int_equal(deliver(s, "refunds", "1", "charge")->fate, TXBOX_TEST_APPLIED);
    sql(f->db, "UPDATE txbox.parked SET state = 'retrying', due_at = now(), overridden = true");
    run_retries(s);
    assert_string_equal(s->keys, REFUNDS_KEY " " LEGACY_KEY " ");
}

static void a_call_that_left_no_trace_keeps_its_key_on_one_topic_only(fixture *f)
{
    install_first_release(f);
    shop *s = upgrade(f, TXBOX_IDEMPOTENT);
    deliver(s, "orders", "1", "flaky charge");
    deliver(s, "refunds", "1", "charge");
    run_retries(s);
    assert_string_equal(s->keys, LEGACY_KEY " " REFUNDS_KEY " " LEGACY_KEY " ");
    expire_claims(f);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.legacy_key"), 0);
}

static bool predates_upgrade(fixture *f, const char *topic, const char *published_after)
{
    return sql_bool(
        f->db,
        "SELECT txbox.predates_upgrade(id, '%s', '1', 0, (1e6 * extract(epoch FROM "
        "upgraded_at + interval '%s'))::bigint, 0) FROM txbox.owner WHERE name = 'billing'",
        topic, published_after);
}

static void only_what_could_have_run_before_the_upgrade_has_keys_without_a_topic(fixture *f)
{
    install_first_release(f);
    db_migrate(f->db);
    assert_true(predates_upgrade(f, "orders", "100 years"));
    backdate_upgrade(f);
    assert_true(predates_upgrade(f, "orders", "-1 day"));
    assert_true(predates_upgrade(f, "orders", "5 s"));
    assert_false(predates_upgrade(f, "orders", "1 hour"));
    assert_false(predates_upgrade(f, "orders", "100 years"));
    assert_false(predates_upgrade(f, "added later", "-1 day"));

    sql(f->db, "SELECT txbox.take_legacy_key(" BILLING ", 'orders', '1', '" LEGACY_KEY "')");
    assert_true(predates_upgrade(f, "orders", "1 hour"));
    assert_false(predates_upgrade(f, "refunds", "1 hour"));
}

/* Both messages bear a time just after the upgrade, and each makes its call again as a retry. */
static void only_another_producers_clock_may_have_been_ahead_at_the_upgrade(fixture *f)
{
    scene s = scene_set(f, 1);
    sql(f->db,
        "SELECT txbox.owner_id('consumer', '%s');"
        "UPDATE txbox.owner SET upgraded_at = now() - interval '1 s', legacy_topics = '{%s,other}' "
        "WHERE kind = 'consumer'",
        s.consumer, s.topic);
    const char *script = textf("call %s.reached\nretry 1", gate_new());
    scene_publish(&s, .id = "foreign", .key = "a", .body = script);
    sql(f->db, "SELECT txbox.publish('%s', 'b', '%s'::text, id => 'own')", s.topic, script);
    fixture_set(f, "CALLS", "yes");
    start_txbox(f, "relay");
    scene_start(&s, "one");
    wait_for_applied(f->db, 2);
    assert_string_equal(
        sql_text(f->db, "SELECT string_agg(txbox.readable(id), ',') FROM txbox.legacy_key"),
        "foreign");
}

static void the_upgrade_waits_for_a_retry_that_is_running(fixture *f)
{
    install_first_release(f);
    store_retry(f, "charge");
    test_db *old = db_connect(f->db->url);
    sql(old, "BEGIN; SELECT FROM txbox.parked FOR UPDATE");
    test_process *migration = start_txbox(f, "migrate");
    process_wait_for_log(migration, "waiting for these transactions");
    sql(old, "COMMIT");
    assert_int_equal(process_wait(migration), 0);
    assert_contains(sql_error(old, "SELECT txbox.lock_parked(2, '{1}', '{0}')"), "42883");
    assert_contains(sql_error(old, "SELECT txbox.claim_ids(2, '{1}', '{0}', false)"), "42883");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        broker_test(one_id_on_two_topics_is_applied_once_on_each),
        database_test(each_topic_has_its_own_conflicts_trace_and_expiry),
        database_test(a_purged_letter_is_imported_again_beside_its_namesake),
        database_test(a_purged_letters_calls_expire_with_its_claim),
        database_test(ids_that_resemble_a_uuid_are_other_messages),
        database_test(a_look_up_among_many_claims_is_too_cheap_to_compile),
        database_test(swapping_an_id_twice_gives_it_back),
        database_test(each_topic_has_its_own_keys_and_calls),
        database_test(a_renamed_consumer_keeps_its_keys),
        test_with(claims_without_a_topic_stop_duplicates_until_they_expire, EMPTY_DATABASE),
        test_with(what_users_built_on_claim_id_stays_right, EMPTY_DATABASE),
        test_with(a_message_parked_before_the_upgrade_keeps_its_key, EMPTY_DATABASE),
        test_with(a_reply_stored_before_the_upgrade_stands_in_for_the_call, EMPTY_DATABASE),
        test_with(a_call_in_doubt_at_the_upgrade_waits_for_an_override, EMPTY_DATABASE),
        test_with(a_call_that_left_no_trace_keeps_its_key_on_one_topic_only, EMPTY_DATABASE),
        test_with(only_what_could_have_run_before_the_upgrade_has_keys_without_a_topic,
                  EMPTY_DATABASE),
        kafka_test(only_another_producers_clock_may_have_been_ahead_at_the_upgrade),
        test_with(the_upgrade_waits_for_a_retry_that_is_running, EMPTY_DATABASE),
    };
    return run_fixture_tests(tests);
}
