/* Batch handlers, and arrays as values. */
#include "scene.h"
#include "script.h"

#include <txbox_testing.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define ORDER(its_id, its_key, script) \
    ((txbox_outgoing){                 \
        .topic = "orders", .id = (its_id), .key = (its_key), .payload = txbox_text(script)})

typedef struct {
    txbox_test *test;
    int runs;
    const char *call_keys; /* each with a space after it */
} shop;

static txbox_outcome count_run(txbox_tx *tx, const txbox_message *const *msgs, size_t count,
                               void *user)
{
    ((shop *)user)->runs++;
    return run_scripts(tx, msgs, count, NULL);
}

static txbox_call_outcome note_call(txbox_call *call, void *user)
{
    shop *s = user;
    s->call_keys = textf("%s%s ", s->call_keys, txbox_call_key(call));
    return TXBOX_CALL_SUCCESS;
}

static void free_test(void *test)
{
    txbox_test_free(test);
}

static shop *open_shop(fixture *f, txbox_batch_fn handle)
{
    sql(f->db, SCRIPT_TABLES);
    shop *s = test_memory(sizeof *s);
    s->call_keys = "";
    txbox_consumer *consumer = txbox_consumer_new("billing");
    txbox_consumer_on_batch(consumer, "orders", handle, s);
    txbox_consumer_depend_on(consumer, "files", TXBOX_NOT_IDEMPOTENT);
    txbox_error err;
    s->test = txbox_test_new(consumer, f->db->url, &err);
    if (s->test == NULL)
        fail_test("%s", err.text);
    defer(free_test, s->test);
    txbox_test_stub(s->test, "files", note_call, s);
    return s;
}

/* A letter for each message's fate. Each attempt that it was charged adds a star. */
static const char *deliver(shop *s, const txbox_outgoing *messages, size_t count)
{
    const txbox_test_result *const *results = txbox_test_deliver_batch(s->test, messages, count);
    const char *fates = "";
    for (size_t i = 0; i < count; i++) {
        txbox_test_fate fate = results[i]->fate;
        if (fate == TXBOX_TEST_BROKEN)
            fail_test("%s", results[i]->error);
        fates = textf("%s%c%.*s", fates,
                      fate == TXBOX_TEST_APPLIED     ? 'a'
                      : fate == TXBOX_TEST_DUPLICATE ? '='
                      : fate == TXBOX_TEST_WAITING   ? 'w'
                      : fate == TXBOX_TEST_RETRYING  ? 'r'
                      : fate == TXBOX_TEST_DEAD      ? 'd'
                                                     : '?',
                      (int)results[i]->attempts, "***");
    }
    return fates;
}

/* As after a restore. */
static void forget_all(fixture *f)
{
    sql(f->db, "TRUNCATE applied, txbox.outbox, txbox.claim, txbox.parked, txbox.held_key");
}

static int64_t count_transactions(fixture *f)
{
    return sql_int(f->db, "SELECT count(DISTINCT xid) FROM applied");
}

static void a_batch_is_one_run_and_one_transaction_in_key_order(fixture *f)
{
    shop *s = open_shop(f, count_run);
    const txbox_outgoing batch[] = {ORDER("1", "b", ""), ORDER("2", "a", ""), ORDER("3", NULL, ""),
                                    ORDER("4", "b", ""), ORDER("5", "a", ""), ORDER("6", "b", "")};
    assert_string_equal(deliver(s, batch, COUNT(batch)), "aaaaaa");
    assert_once_and_in_order(f->db, 6);
    assert_int_equal(s->runs, 1);
    assert_int_equal(count_transactions(f), 1);
}

static void the_handler_sees_no_duplicate_and_nothing_of_a_held_key(fixture *f)
{
    shop *s = open_shop(f, count_run);
    const txbox_outgoing earlier[] = {ORDER("1", "a", ""), ORDER("2", "held", "reject no")};
    assert_string_equal(deliver(s, earlier, COUNT(earlier)), "ad*");

    const txbox_outgoing batch[] = {ORDER("1", "a", ""), ORDER("3", "a", ""),
                                    ORDER("3", "a", ""), ORDER("4", "held", ""),
                                    ORDER("5", "a", ""), ORDER("6", "b", "")};
    assert_string_equal(deliver(s, batch, COUNT(batch)), "=a=waa");
    assert_once_and_in_order(f->db, 4);

    s->runs = 0;
    assert_string_equal(deliver(s, batch, 3), "===");
    assert_int_equal(s->runs, 0);
}

static void a_failed_batch_is_split_and_only_the_message_at_fault_is_charged(fixture *f)
{
    enum { SIZE = 32, KEYS = 16, CULPRIT = 5 };
    static const struct {
        const char *script, *fate;
    } failures[] = {
        {"exec SELECT 1 / 0", "d*"},
        {"query SELECT 1 / 0", "d*"},
        {"reject no", "d*"},
        {"retry 99", "r*"},
    };
    shop *s = open_shop(f, count_run);
    for (size_t i = 0; i < COUNT(failures); i++) {
        txbox_outgoing batch[SIZE];
        const char *expected = "";
        for (int n = 0; n < SIZE; n++) {
            batch[n] = ORDER(textf("%d", n), textf("k%d", n % KEYS),
                             n == CULPRIT ? failures[i].script : "");
            expected = textf("%s%s", expected,
                             n == CULPRIT          ? failures[i].fate
                             : n == CULPRIT + KEYS ? "w"
                                                   : "a");
        }
        forget_all(f);
        s->runs = 0;
        assert_string_equal(deliver(s, batch, SIZE), expected);
        assert_once_and_in_order(f->db, SIZE - 2);
        assert_int_equal(sql_int(f->db, "SELECT max(attempt) FROM applied"), 1);
        assert_in_range(s->runs, 2, SIZE / 2); /* by halves, and not one by one */
    }
}

static void postponing_or_an_outage_holds_the_whole_batch_at_no_cost(fixture *f)
{
    shop *s = open_shop(f, count_run);
    for (const char *const *script = LIST("postpone", "down"); *script != NULL; script++) {
        const txbox_outgoing batch[] = {ORDER("1", "a", ""), ORDER("2", "b", *script),
                                        ORDER("3", "c", "")};
        forget_all(f);
        s->runs = 0;
        assert_string_equal(deliver(s, batch, COUNT(batch)), "rrr");
        assert_int_equal(s->runs, 1);
        assert_string_equal(applied_ids(f->db), "");
    }
}

static void what_a_batch_publishes_has_the_ids_of_lone_deliveries(fixture *f)
{
    const char *published = "SELECT string_agg(txbox.readable(payload) || ' ' || id, ','"
                            " ORDER BY payload, seq) FROM txbox.outbox";
    shop *s = open_shop(f, count_run);
    const txbox_outgoing batch[] = {ORDER("1", "a", "publish invoices"), ORDER("2", "b", ""),
                                    ORDER("3", "a", "publish invoices\npublish invoices")};
    for (size_t i = 0; i < COUNT(batch); i++)
        assert_int_equal(txbox_test_deliver(s->test, &batch[i])->fate, TXBOX_TEST_APPLIED);
    assert_int_equal(sql_int(f->db, "SELECT count(DISTINCT id) FROM txbox.outbox"), 3);
    const char *alone = sql_text(f->db, "%s", published);

    forget_all(f);
    assert_string_equal(deliver(s, batch, COUNT(batch)), "aaa");
    assert_string_equal(sql_text(f->db, "%s", published), alone);
}

static void a_call_that_is_not_idempotent_is_made_once_for_each_message(fixture *f)
{
    shop *s = open_shop(f, count_run);
    const txbox_outgoing batch[] = {ORDER("1", "a", "call"), ORDER("2", "b", "call\nretry 1"),
                                    ORDER("3", "c", ""), ORDER("4", "a", "call")};
    assert_string_equal(deliver(s, batch, COUNT(batch)), "ar*aa");
    txbox_error err;
    assert_int_equal(txbox_test_advance(s->test, 60000, &err), TXBOX_OK);
    assert_once_and_in_order(f->db, 4);
    const char *in_batch = s->call_keys;
    assert_int_equal(count_occurrences(in_batch, " "), 3);

    forget_all(f);
    for (size_t i = 0; i < COUNT(batch); i++) {
        s->call_keys = "";
        txbox_test_deliver(s->test, &batch[i]);
        assert_contains(in_batch, s->call_keys);
    }
}

/* Each array is compared by PostgreSQL with one that it builds itself. */
static txbox_outcome bind_arrays(txbox_tx *tx, const txbox_message *const *msgs, size_t count,
                                 void *user)
{
    (void)msgs, (void)count, (void)user;
#define CHECK(name, comparison, value) \
    txbox_exec(tx, "INSERT INTO bound VALUES ('" name "', " comparison ")", value)
    char changing[] = "before";
    const char *texts[] = {"say \"hi\"", "back\\slash\\", NULL,         "",         "NULL",
                           " a, {b} ",   "it's",          "two\nlines", "\xc3\xa9", changing};
    CHECK("text",
          "$1::text[] = ARRAY['say \"hi\"', 'back\\slash\\', NULL, '', 'NULL', ' a, {b} ', 'it''s',"
          " E'two\\nlines', chr(233), 'before']",
          txbox_text_array(texts, COUNT(texts)));
    changing[0] = '?'; /* the statement has its own copy */

    const int64_t ints[] = {0, -1, INT64_MAX, INT64_MIN};
    CHECK("int", "$1::bigint[] = '{0, -1, 9223372036854775807, -9223372036854775808}'",
          txbox_int_array(ints, COUNT(ints)));
    CHECK("small", "$1::smallint[] = '{0, -1}'", txbox_int_array(ints, 2));

    const char *uuids[] = {"0194a1b2-c3d4-7e5f-8a6b-7c8d9e0f1a2b"};
    CHECK("uuid", "$1::uuid[] = '{0194a1b2c3d47e5f8a6b7c8d9e0f1a2b}'", txbox_text_array(uuids, 1));

    const txbox_value numbers[] = {txbox_int(-7), txbox_uint(UINT64_MAX), txbox_null(),
                                   txbox_text("1.25"), txbox_double(0.5)};
    CHECK("number", "$1::numeric[] = '{-7, 18446744073709551615, NULL, 1.25, 0.5}'",
          txbox_value_array(numbers, COUNT(numbers)));
    const txbox_value reals[] = {txbox_double(0.1 + 0.2), txbox_double(1e-300)};
    CHECK("real", "$1::float8[] = '{0.30000000000000004, 1e-300}'", txbox_value_array(reals, 2));
    const txbox_value truths[] = {txbox_bool(true), txbox_bool(false), {0}};
    CHECK("bool", "$1::boolean[] = '{t, f, NULL}'", txbox_value_array(truths, 3));
    const txbox_value bytes[] = {txbox_bytea("\0\"\\\xff", 4), txbox_bytea("", 0),
                                 txbox_bytea(NULL, 0)};
    CHECK("bytea", "$1::bytea[] = ARRAY[decode('00225cff', 'hex'), '', NULL]",
          txbox_value_array(bytes, 3));

    CHECK("no text", "$1::text[] = '{}'", txbox_text_array(NULL, 0));
    CHECK("no int", "$1::bigint[] = '{}'", txbox_int_array(NULL, 0));
    CHECK("no value", "$1::text[] = '{}'", txbox_value_array(NULL, 0));
    return TXBOX_DONE;
}

static void arrays_reach_postgresql_as_they_were_given(fixture *f)
{
    sql(f->db, "CREATE TABLE bound (name text, is_same boolean)");
    shop *s = open_shop(f, bind_arrays);
    assert_string_equal(txbox_test_deliver(s->test, &ORDER("1", "a", ""))->error, "");
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM bound"), 11);
    assert_string_equal(sql_text(f->db, "SELECT coalesce(string_agg(name, ','), '') FROM bound"
                                        " WHERE is_same IS NOT TRUE"),
                        "");
}

static void a_lone_message_goes_at_once_and_a_backlog_in_batches(fixture *f)
{
    enum { LONE = 5, BACKLOG = 1000, KEYS = 40 };
    scene s = scene_set(f, 1);
    fixture_set(f, "BATCHES", "1");
    fixture_set(f, "TXBOX_WORKERS", "1");
    test_process *consumer = scene_start(&s, "one");
    for (int n = 0; n < LONE; n++) {
        scene_send(&s, n, 1, KEYS, "");
        broker_flush(f->broker);
        wait_for_applied(f->db, n + 1);
    }

    const char *gate = gate_new();
    scene_publish(&s, .id = "-1", .key = "slow", .body = textf("await %s", gate));
    gate_wait_for_handler(gate);
    scene_send(&s, 0, BACKLOG / 2, KEYS, "");
    broker_send(f->broker, .topic = s.topic, .id = "bad", .key = "b", .body = "exec SELECT 1 / 0");
    broker_send(f->broker, .topic = s.topic, .id = "behind", .key = "b", .body = "");
    scene_send(&s, BACKLOG / 4, BACKLOG * 3 / 4, KEYS, "");
    broker_flush(f->broker);
    gate_open(gate);

    wait_for_applied(f->db, BACKLOG + 1);
    wait_for_parked(f->db, "bad:dead:1:bad_data,behind:waiting:0");
    assert_int_equal(process_stop(consumer), 0);
    assert_once_and_in_order(f->db, BACKLOG + 1);
    assert_int_equal(sql_int(f->db, "SELECT max(attempt) FROM applied"), 1);
    assert_in_range(count_transactions(f), LONE + 2, BACKLOG / 2);
    wait_until(broker_backlog(f->broker, s.consumer, s.topic) == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        database_test(a_batch_is_one_run_and_one_transaction_in_key_order),
        database_test(the_handler_sees_no_duplicate_and_nothing_of_a_held_key),
        database_test(a_failed_batch_is_split_and_only_the_message_at_fault_is_charged),
        database_test(postponing_or_an_outage_holds_the_whole_batch_at_no_cost),
        database_test(what_a_batch_publishes_has_the_ids_of_lone_deliveries),
        database_test(a_call_that_is_not_idempotent_is_made_once_for_each_message),
        database_test(arrays_reach_postgresql_as_they_were_given),
        broker_test(a_lone_message_goes_at_once_and_a_backlog_in_batches),
    };
    return run_fixture_tests(tests);
}
