/* The checker can fail: each way of breaking a promise is counted, under its own name. */
#include "drill.h"

/* Key 0 has written the numbers 1 to 3, and the handler has applied `numbers`. */
static void apply(fixture *f, const char *numbers)
{
    drill_create_tables(f->db);
    sql(f->db, "SELECT write('orders', 0, 1, 3, 'ordinary')");
    sql(f->db,
        "INSERT INTO applied (id, key, number, attempt) SELECT coalesce(id, 'unknown'), 0, number, "
        "1"
        " FROM unnest('{%s}'::int[]) WITH ORDINALITY given (number, nth)"
        " LEFT JOIN written USING (number) ORDER BY nth",
        numbers);
}

static const char *counts(fixture *f)
{
    return sql_text(f->db, "SELECT audit() -> 'counts'");
}

static void a_faithful_handler_passes(fixture *f)
{
    apply(f, "1, 2, 3");
    assert_string_equal(counts(f), "null");
}

static void a_lost_message_is_counted(fixture *f)
{
    apply(f, "1, 3");
    assert_string_equal(counts(f), "{\"lost\": 1}");
}

static void a_doubled_message_is_counted(fixture *f)
{
    apply(f, "1, 2, 2, 3");
    assert_string_equal(counts(f), "{\"doubled\": 1}");
}

static void a_message_doubled_after_its_audit_is_counted(fixture *f)
{
    apply(f, "1, 2, 3");
    const char *id = sql_text(f->db, "SELECT id FROM written WHERE number = 3");
    assert_string_equal(counts(f), "null");
    sql(f->db, "INSERT INTO applied (id, key, number, attempt) VALUES ('%s', 0, 3, 1)", id);
    assert_string_equal(counts(f), "{\"doubled\": 1}");
}

static void a_reordered_message_is_counted(fixture *f)
{
    apply(f, "1, 3, 2");
    assert_string_equal(counts(f), "{\"reordered\": 1}");
}

static void messages_published_before_their_lock_are_judged_by_the_ledger(fixture *f)
{
    drill_create_tables(f->db);
    const char *write_and_apply = "SELECT write_late('orders', 3, 2, 2);"
                                  "INSERT INTO applied (id, key, number, attempt) "
                                  "SELECT id, key::int, 0, 1 FROM txbox.outbox ORDER BY seq";
    sql(f->db, "%s", write_and_apply);
    assert_string_equal(counts(f), "null");
    sql(f->db, "TRUNCATE txbox.outbox; %s DESC", write_and_apply);
    assert_string_equal(counts(f), "{\"reordered\": 2}");
}

static void a_message_that_nobody_committed_is_counted(fixture *f)
{
    apply(f, "1, 2, 3, 4");
    assert_string_equal(counts(f), "{\"phantom\": 1}");
}

static void an_attempt_spent_on_a_sound_message_is_counted(fixture *f)
{
    apply(f, "1, 2, 3");
    sql(f->db, "UPDATE applied SET attempt = 2 WHERE number = 2");
    assert_string_equal(counts(f), "{\"charged\": 1}");
}

static void a_sound_message_among_the_dead_letters_is_counted(fixture *f)
{
    apply(f, "1, 2");
    sql(f->db, "INSERT INTO txbox.parked (owner, size, state, topic, id)"
               " SELECT 1, 0, 'dead', 'orders', id::bytea FROM written WHERE number = 3");
    assert_string_equal(counts(f), "{\"lost\": 1, \"wrongly dead\": 1}");
}

static void a_second_call_is_counted(fixture *f)
{
    apply(f, "1, 2, 3");
    sql(f->db, "INSERT INTO called SELECT id FROM written");
    assert_string_equal(counts(f), "null");
    sql(f->db, "INSERT INTO called SELECT min(id) FROM called");
    assert_string_equal(counts(f), "{\"called twice\": 1}");
}

static void open_gap(fixture *f, int stream)
{
    int64_t owner = sql_int(f->db, "SELECT txbox.owner_id('consumer', 'billing')");
    sql(f->db,
        "SELECT txbox.add_position(%1$d, 'orders', 1, %2$d, false);"
        "SELECT txbox.open_gap(%1$d, 'orders', 1, %2$d, 5, 1)",
        (int)owner, stream);
}

static void a_gap_is_counted_unless_messages_were_being_lost(fixture *f)
{
    apply(f, "1, 2, 3");
    sql(f->db, "INSERT INTO loss_expected DEFAULT VALUES");
    open_gap(f, 0);
    sql(f->db, "DELETE FROM loss_expected");
    open_gap(f, 1);
    assert_string_equal(counts(f), "{\"false gap\": 1}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        database_test(a_faithful_handler_passes),
        database_test(a_lost_message_is_counted),
        database_test(a_doubled_message_is_counted),
        database_test(a_message_doubled_after_its_audit_is_counted),
        database_test(a_second_call_is_counted),
        database_test(a_reordered_message_is_counted),
        database_test(a_gap_is_counted_unless_messages_were_being_lost),
        database_test(messages_published_before_their_lock_are_judged_by_the_ledger),
        database_test(a_message_that_nobody_committed_is_counted),
        database_test(an_attempt_spent_on_a_sound_message_is_counted),
        database_test(a_sound_message_among_the_dead_letters_is_counted),
    };
    return run_fixture_tests(tests);
}
