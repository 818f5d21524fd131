/* What each kind of failure costs its message. */
#include "desk.h"

#define RAISE(code) "exec DO $$ BEGIN RAISE 'no' USING ERRCODE = '" code "'; END $$"

static double seconds_until_due(test_db *db)
{
    return strtod(sql_text(db, "SELECT extract(epoch FROM due_at - failed_at) FROM txbox.parked"),
                  NULL);
}

static void sqlstates_are_classified(fixture *f)
{
    desk *d = desk_open(f->db, NULL);
    desk_add(d, "syntax", NULL, RAISE("22P02"));
    desk_add(d, "unique", NULL, RAISE("23505"));
    desk_add(d, "orphan", NULL, RAISE("23503"));
    desk_add(d, "table", NULL, RAISE("42P01"));
    desk_add(d, "deadlock", NULL, RAISE("40P01"));
    desk_add(d, "serial", NULL, RAISE("40001"));
    desk_add(d, "locks", NULL, RAISE("53200"));
    desk_add(d, "disk", NULL, RAISE("53100"));
    desk_add(d, "lost", NULL, "exec SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(9)");
    desk_add(d, "fine", NULL, "");
    desk_run(d);
    assert_parked(f->db, "syntax:dead:1:bad_data,unique:dead:1:bad_data,"
                         "orphan:retrying:1:sql_error,table:retrying:1:sql_error,"
                         "deadlock:blocked:0:contended,serial:blocked:0:contended,"
                         "locks:blocked:0:contended,disk:blocked:0:connection_lost,"
                         "lost:blocked:0:connection_lost");
    assert_string_equal(applied_ids(f->db), "fine");
}

static void retries_back_off_up_to_a_cap_and_then_end(fixture *f)
{
    desk *d = desk_open(
        f->db, LIST("retry.max_attempts", "5", "retry.delay", "100s", "retry.max_delay", "500s"));
    desk_add(d, "1", "a", "retry 99");
    for (const double *most = (const double[]){100, 200, 400, 500, 0}; *most > 0; most++) {
        desk_run(d);
        double wait = seconds_until_due(f->db);
        assert_true(wait >= *most / 2 && wait <= *most);
        assert_int_equal(desk_add_due(d), 0);
        sql(f->db, "UPDATE txbox.parked SET due_at = now()");
        assert_int_equal(desk_add_due(d), 1);
    }
    desk_run(d);
    assert_parked(f->db, "1:dead:5:retry");
    assert_int_equal(d->calls, 5);
    assert_int_equal(sql_int(f->db, "SELECT jsonb_array_length(history) FROM txbox.parked"), 5);
}

static void retries_end_at_their_age(fixture *f)
{
    desk *d = desk_open(f->db, LIST("retry.max_age", "1h"));
    desk_add(d, "1", "a", "retry 99");
    desk_run(d);
    sql(f->db, "UPDATE txbox.parked SET failing_since = now() - interval '61 min'");
    desk_retry_all(d, f->db);
    assert_parked(f->db, "1:dead:2:retry");
}

static void retry_after_is_honoured_beyond_the_cap(fixture *f)
{
    desk *d = desk_open(f->db, LIST("retry.max_delay", "1s"));
    desk_add(d, "1", "a", "after 90000");
    desk_run(d);
    assert_true(seconds_until_due(f->db) == 90);
    desk_retry_all(d, f->db);

    desk_add(d, "2", "a", "after 9223372036854775807");
    desk_run(d);
    assert_parked(f->db, "2:retrying:1:retry");
}

static void waiting_spends_no_attempt(fixture *f)
{
    desk *d = desk_open(f->db, LIST("retry.max_attempts", "1"));
    desk_add(d, "1", "a", "postpone");
    desk_add(d, "2", "b", "down");
    desk_add(d, "3", "b", "");
    for (int round = 0; round < 3; round++) {
        desk_run(d);
        sql(f->db, "UPDATE txbox.parked SET due_at = now() WHERE due_at IS NOT NULL");
        assert_int_equal(desk_add_due(d), 3);
    }
    assert_parked(f->db, "1:retrying:0:postponed,2:blocked:0:unavailable,3:waiting:0");
}

static void the_deadline_bounds_sql_and_code_and_frees_the_backend(fixture *f)
{
    desk *d = desk_open(f->db, LIST("attempt.timeout", "1s"));
    desk_add(d, "queued", NULL, "exec SELECT pg_sleep(600)");
    desk_add(d, "neighbour", NULL, "");
    desk_add(d, "waited", NULL, "query SELECT pg_sleep(600)");
    desk_add(d, "code", NULL, "sleep 1050");
    desk_add(d, "both", NULL, "sleep 1050\nquery SELECT 1");
    desk_run(d);
    assert_parked(f->db, "waited:retrying:1:timeout,queued:retrying:1:timeout,"
                         "code:retrying:1:timeout,both:retrying:1:timeout");
    assert_string_equal(applied_ids(f->db), "neighbour");
    wait_for_int(f->db, 0,
                 "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' "
                 "AND datname = current_database()");
}

static void waiting_for_a_lock_spends_no_attempt(fixture *f)
{
    desk *d = desk_open(f->db, LIST("attempt.timeout", "1s", "retry.max_attempts", "1"));
    test_db *other = db_connect(f->db->url);
    sql(other, "BEGIN; LOCK fixed");
    desk_add(d, "1", "a", "exec INSERT INTO fixed VALUES ('1')");
    desk_run(d);
    assert_int_equal(sql_int(f->db, "SELECT attempts FROM txbox.parked"), 0);
    assert_string_equal(sql_text(f->db, "SELECT state FROM txbox.parked"), "blocked");
}

static test_proxy *to_strand;

static txbox_outcome strand_once(txbox_tx *tx, const txbox_message *msg, void *user)
{
    if (to_strand != NULL)
        proxy_strand(to_strand);
    to_strand = NULL;
    return run_script(tx, msg, user);
}

static void a_silent_network_spends_no_attempt_and_leaves_no_lock(fixture *f)
{
    to_strand = proxy_to(f->db->url);
    desk *d = desk_open(f->db, LIST("database.url", to_strand->url, "attempt.timeout", "1s",
                                    "database.timeout", "1s"));
    d->handle = strand_once;
    desk_add(d, "1", "a", "");
    desk_run(d);
    assert_null(to_strand);
    assert_int_equal(sql_int(f->db, "SELECT attempt FROM applied"), 1);
}

static void a_dead_letter_can_let_its_key_go_on(fixture *f)
{
    desk *d = desk_open(
        f->db, LIST("handler.orders.dead_letter.holds_key", "false", "retry.max_attempts", "2"));
    desk_add(d, "1", "a", "reject no");
    desk_add(d, "2", "a", "");
    desk_add(d, "3", "a", "retry 9");
    desk_add(d, "4", "a", "");
    desk_run(d);
    assert_string_equal(applied_ids(f->db), "2");
    desk_retry_all(d, f->db);
    assert_string_equal(applied_ids(f->db), "2,4");
    assert_parked(f->db, "1:dead:1:rejected,3:dead:2:retry");
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.held_key"), 0);
}

static txbox_outcome fail_unreadably(txbox_tx *tx, const txbox_message *msg, void *user)
{
    if (txbox_attempt(tx) > 1)
        return run_script(tx, msg, user);
    txbox_set_reason(tx, "\xff\xe2\x82\xac");
    return txbox_retry(tx, "\xe2\x82\xac \xc3\x28 \x1b[2J %c %100000s", 1, "");
}

static void park_and_apply_any_bytes(test_db *db)
{
    static const char odd[] = "a\0\xff\xfe'\\b";
    enum { HUGE_SIZE = 300000 };
    char *huge = test_memory(HUGE_SIZE);
    for (unsigned i = 0, state = 1; i < HUGE_SIZE; i++)
        huge[i] = (char)('a' + ((state = state * 1103515245 + 12345) >> 16) % 26);
    txbox_bytes bytes = {odd, sizeof odd - 1}, long_bytes = {huge, HUGE_SIZE};
    txbox_buffer headers = {0};
    txbox_headers_add(&headers, bytes, bytes);

    desk *d = desk_open(db, NULL);
    d->handle = fail_unreadably;
    desk_add_message(d, (txbox_message){.id = bytes,
                                        .key = bytes,
                                        .type = bytes,
                                        .payload = bytes,
                                        .headers = txbox_buffer_bytes(&headers),
                                        .published_at_us = INT64_MAX});
    desk_add_message(d, (txbox_message){.id = long_bytes,
                                        .key = long_bytes,
                                        .payload = long_bytes,
                                        .published_at_us = INT64_MIN});
    desk_add(d, "empty", "", "");
    desk_add(d, "tombstone", NULL, NULL);
    txbox_buffer_free(&headers);
    desk_run(d);
    assert_int_equal(sql_int(db, "SELECT count(*) FROM txbox.parked"), 4);

    desk_retry_all(d, db);
    assert_string_equal(
        sql_text(db, "SELECT string_agg(coalesce(left(encode(key, 'hex'), 14) = "
                     "left(encode(body, 'hex'), 14), body IS NULL) || ' ' || "
                     "coalesce(length(body), -1), ',' ORDER BY length(body)) FROM applied"),
        "true 0,true 7,true 300000,true -1");
    assert_true(sql_bool(db, "SELECT body = '\\x6100fffe275c62' FROM applied WHERE id = 'a'"));
}

static void any_bytes_can_be_parked_and_come_back_the_same(fixture *f)
{
    park_and_apply_any_bytes(f->db);
}

static void also_in_a_database_that_is_not_in_utf8(fixture *f)
{
    park_and_apply_any_bytes(db_migrate(db_create_encoded(f->db, "LATIN1")));
}

static void a_message_that_no_handler_takes_waits_for_one(fixture *f)
{
    desk *d = desk_open(f->db, NULL);
    desk_add_message(d, (txbox_message){txbox_bytes_of("refunds"), .id = txbox_bytes_of("1")});
    desk_run(d);
    assert_parked(f->db, "1:blocked:0:no_handler");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        database_test(sqlstates_are_classified),
        database_test(retries_back_off_up_to_a_cap_and_then_end),
        database_test(retries_end_at_their_age),
        database_test(retry_after_is_honoured_beyond_the_cap),
        database_test(waiting_spends_no_attempt),
        database_test(the_deadline_bounds_sql_and_code_and_frees_the_backend),
        database_test(waiting_for_a_lock_spends_no_attempt),
        database_test(a_silent_network_spends_no_attempt_and_leaves_no_lock),
        database_test(a_dead_letter_can_let_its_key_go_on),
        database_test(any_bytes_can_be_parked_and_come_back_the_same),
        database_test(also_in_a_database_that_is_not_in_utf8),
        database_test(a_message_that_no_handler_takes_waits_for_one),
    };
    return run_fixture_tests(tests);
}
