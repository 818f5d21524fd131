#include "support/test.h"

#include <pthread.h>
#include <txbox.h>

static void free_answer(void *answer)
{
    txbox_command_answer_free(answer);
}

#define begin(db, ...) begin_command(db, &(txbox_command){__VA_ARGS__})

static const txbox_command_answer *begin_command(test_db *db, txbox_command *command)
{
    if (command->request.kind == 0)
        command->request = txbox_text("pay 10");
    txbox_command_answer *answer = test_memory(sizeof *answer);
    txbox_error err;
    if (txbox_command_begin(db->conn, command, answer, &err) != TXBOX_OK)
        fail_test("%s", err.text);
    defer(free_answer, answer);
    return answer;
}

static void finish(test_db *db, const txbox_command_answer *lease, txbox_value response)
{
    txbox_error err;
    if (txbox_command_finish(db->conn, lease->token, 201, response, &err) != TXBOX_OK)
        fail_test("%s", err.text);
}

static void run_out_leases(test_db *db)
{
    sql(db, "UPDATE txbox.command SET leased_at = leased_at - lease");
}

static void a_repeat_gets_the_stored_response_byte_for_byte(fixture *f)
{
    sql(f->db, "BEGIN");
    const txbox_command_answer *first = begin(f->db, .key = "k");
    assert_int_equal(first->state, TXBOX_COMMAND_NEW);
    assert_int_equal(first->attempt, 1);
    finish(f->db, first, txbox_bytea("a\0\xff", 3));
    sql(f->db, "COMMIT");

    const txbox_command_answer *repeat = begin(f->db, .key = "k");
    assert_int_equal(repeat->state, TXBOX_COMMAND_DONE);
    assert_int_equal(repeat->status, 201);
    assert_int_equal(repeat->response_size, 3);
    assert_memory_equal(repeat->response, "a\0\xff", 4);
}

static void sql_and_c_share_their_commands(fixture *f)
{
    sql(f->db, "SELECT txbox.command_finish(token, 200, 'paid') "
               "FROM txbox.command_begin(key => 'k', request => 'pay 10')");
    assert_string_equal(begin(f->db, .key = "k")->response, "paid");
}

static void another_request_under_the_key_is_a_conflict(fixture *f)
{
    const txbox_command_answer *first = begin(f->db, .key = "k");
    txbox_value other = txbox_text("pay 99");
    assert_int_equal(begin(f->db, .key = "k", .request = other)->state, TXBOX_COMMAND_CONFLICT);
    run_out_leases(f->db);
    assert_int_equal(begin(f->db, .key = "k", .request = other)->state, TXBOX_COMMAND_CONFLICT);

    sql(f->db, "BEGIN");
    finish(f->db, first, txbox_text("secret"));
    sql(f->db, "COMMIT");
    const txbox_command_answer *conflict = begin(f->db, .key = "k", .request = other);
    assert_int_equal(conflict->state, TXBOX_COMMAND_CONFLICT);
    assert_null(conflict->response);
}

static void scopes_keep_their_keys_apart(fixture *f)
{
    assert_int_equal(begin(f->db, .scope = "a", .key = "bc")->state, TXBOX_COMMAND_NEW);
    assert_int_equal(begin(f->db, .scope = "b", .key = "bc")->state, TXBOX_COMMAND_NEW);
    assert_int_equal(begin(f->db, .scope = "ab", .key = "c")->state, TXBOX_COMMAND_NEW);
}

static void a_repeat_does_not_wait_for_an_open_transaction(fixture *f)
{
    test_db *other = db_connect(f->db->url);
    sql(other, "SET lock_timeout = '1 ms'");
    sql(f->db, "BEGIN");
    begin(f->db, .key = "k", .lease_ms = 600000);
    assert_int_equal(begin(other, .key = "k")->state, TXBOX_COMMAND_IN_PROGRESS);
    sql(f->db, "ROLLBACK");
    assert_int_equal(begin(other, .key = "k")->state, TXBOX_COMMAND_NEW);
}

static void a_stale_holder_commits_nothing(fixture *f)
{
    test_db *other = db_connect(f->db->url);
    const txbox_command_answer *stale = begin(f->db, .key = "k", .lease_ms = 600000);
    const txbox_command_answer *early = begin(other, .key = "k");
    assert_int_equal(early->state, TXBOX_COMMAND_IN_PROGRESS);
    assert_in_range(early->retry_after_ms, 500000, 600000);

    run_out_leases(other);
    const txbox_command_answer *heir = begin(other, .key = "k");
    assert_int_equal(heir->state, TXBOX_COMMAND_NEW);
    assert_int_equal(heir->attempt, 2);

    txbox_error err;
    sql(f->db, "BEGIN; SELECT txbox.publish('payments', 'k', 'stale')");
    assert_int_equal(txbox_command_finish(f->db->conn, stale->token, 201, txbox_null(), &err),
                     TXBOX_DATABASE);
    assert_string_equal(err.sqlstate, "55000");
    sql(f->db, "COMMIT");
    assert_int_equal(sql_int(other, "SELECT count(*) FROM txbox.outbox"), 0);

    assert_int_equal(txbox_command_release(f->db->conn, stale->token, &err), TXBOX_OK);
    assert_int_equal(begin(f->db, .key = "k")->state, TXBOX_COMMAND_IN_PROGRESS);
}

static void a_late_holder_that_is_finishing_keeps_the_command(fixture *f)
{
    test_db *other = db_connect(f->db->url);
    const txbox_command_answer *late = begin(f->db, .key = "k", .lease_ms = 600000);
    run_out_leases(f->db);
    sql(f->db, "BEGIN");
    finish(f->db, late, txbox_text("paid"));
    assert_int_equal(begin(other, .key = "k")->state, TXBOX_COMMAND_IN_PROGRESS);
    sql(f->db, "COMMIT");
    assert_int_equal(begin(other, .key = "k")->state, TXBOX_COMMAND_DONE);
}

static void a_holder_frozen_in_its_transaction_loses_the_key(fixture *f)
{
    test_db *frozen = db_connect(f->db->url);
    sql(frozen, "BEGIN");
    begin(frozen, .key = "k", .lease_ms = 50);
    wait_until(begin(f->db, .key = "k")->state == TXBOX_COMMAND_NEW);
    assert_string_equal(sql_text(f->db, "SHOW idle_in_transaction_session_timeout"), "0");
}

static void a_released_key_is_free_at_once(fixture *f)
{
    txbox_error err;
    assert_int_equal(txbox_command_release(f->db->conn, begin(f->db, .key = "k")->token, &err),
                     TXBOX_OK);
    assert_int_equal(begin(f->db, .key = "k")->state, TXBOX_COMMAND_NEW);
}

static void new_commands_clear_out_expired_ones_only(fixture *f)
{
    sql(f->db, "SELECT txbox.command_finish(token, 200, 'ok') FROM generate_series(1, 100) n, "
               "txbox.command_begin(n::text, 'r', scope => 'old', keep => '1 us')");
    sql(f->db, "SELECT txbox.command_finish(token, 200, 'ok') FROM generate_series(1, 600) n, "
               "txbox.command_begin(n::text, 'r', scope => 'recent')");
    assert_string_equal(
        sql_text(f->db, "SELECT string_agg(DISTINCT scope, ' ') || count(*) FROM txbox.command"),
        "recent600");
}

static void bad_input_is_refused_with_the_cause(fixture *f)
{
    const char *const cases[][2] = {
        {"'', 'r'", "key is empty"},
        {"NULL, 'r'", "key is empty"},
        {"repeat('k', 256), 'r'", "key is over the limit of 255 bytes"},
        {"'k', NULL", "cannot be NULL"},
        {"'k', 'r', scope => NULL", "cannot be NULL"},
        {"'k', 'r', lease => '0'", "lease must be"},
        {"'k', 'r', keep => '-1 s'", "keep must be positive"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        assert_contains(sql_error(f->db, "SELECT txbox.command_begin(%s)", cases[i][0]),
                        cases[i][1]);

    txbox_error err;
    const char *token = begin(f->db, .key = "k")->token;
    assert_int_equal(txbox_command_finish(f->db->conn, token, 200, txbox_null(), &err),
                     TXBOX_INVALID);
    assert_contains(err.text, "BEGIN");
}

enum { RACERS = 4, RACED_KEYS = 100 };

/* Leases of 1 ms run out all the time. */
static void *race(void *url)
{
    PGconn *conn = PQconnectdb(url);
    for (int key = 0; key < RACED_KEYS;) {
        char text[16];
        snprintf(text, sizeof text, "%d", key);
        txbox_command command = {.key = text, .request = txbox_text("r"), .lease_ms = 1};
        txbox_command_answer answer;
        txbox_error err;
        txbox_command_begin(conn, &command, &answer, &err);
        if (answer.state == TXBOX_COMMAND_NEW) {
            char work[256];
            snprintf(work, sizeof work,
                     "SELECT txbox.publish('payments', '%d', ''), pg_sleep(random() * 0.002);"
                     "SELECT txbox.command_finish('%s', 200, 'ok')",
                     key, answer.token);
            PQclear(PQexec(conn, work));
        } else if (answer.state == TXBOX_COMMAND_IN_PROGRESS) {
            sleep_ms(1);
        }
        /* Racers that keep taking over from each other move on, and leave it to the last. */
        key += answer.state != TXBOX_COMMAND_IN_PROGRESS &&
               (answer.state != TXBOX_COMMAND_NEW || answer.attempt > 3);
        txbox_command_answer_free(&answer);
    }
    PQfinish(conn);
    return NULL;
}

static void racing_repeats_take_effect_once(fixture *f)
{
    pthread_t racers[RACERS];
    for (int i = 0; i < RACERS; i++)
        pthread_create(&racers[i], NULL, race, textf("%s", f->db->url));
    for (int i = 0; i < RACERS; i++)
        pthread_join(racers[i], NULL);
    assert_true(sql_bool(f->db, "SELECT max(attempt) > 1 FROM txbox.command"));
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.outbox"), RACED_KEYS);
    assert_int_equal(sql_int(f->db, "SELECT count(DISTINCT key) FROM txbox.outbox"), RACED_KEYS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        database_test(a_repeat_gets_the_stored_response_byte_for_byte),
        database_test(sql_and_c_share_their_commands),
        database_test(another_request_under_the_key_is_a_conflict),
        database_test(scopes_keep_their_keys_apart),
        database_test(a_repeat_does_not_wait_for_an_open_transaction),
        database_test(a_stale_holder_commits_nothing),
        database_test(a_late_holder_that_is_finishing_keeps_the_command),
        database_test(a_holder_frozen_in_its_transaction_loses_the_key),
        database_test(a_released_key_is_free_at_once),
        database_test(new_commands_clear_out_expired_ones_only),
        database_test(bad_input_is_refused_with_the_cause),
        database_test(racing_repeats_take_effect_once),
    };
    return run_fixture_tests(tests);
}
