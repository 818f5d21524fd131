/* The column that says which rows were sent: finding it, its values, and what doctor sees. */
#include "support/test.h"

#define MESSAGE "topic text DEFAULT 't', key text DEFAULT 'k', payload text"
#define VALUES(pending, published) "--pending-value", pending, "--published-value", published

static const char *published(fixture *f)
{
    return sql_text(f->db, "SELECT coalesce(string_agg(convert_from(payload, 'UTF8'), ' ' "
                           "ORDER BY seq), '') FROM txbox.outbox");
}

static const char *refusal(run_result result)
{
    assert_int_equal(result.code, 2);
    return result.err;
}

/* "SEVERITY TEXT" of what doctor says about the table t. */
static const char *diagnosis(fixture *f)
{
    const char *out = run_txbox(f, "doctor", "--json").out;
    const char *start = strstr(out, "\"table public.t\"");
    if (start == NULL)
        fail_test("no word of the table in:\n%s", out);
    while (*start != '{')
        start--;
    json_t *finding = parse_json(test_copy(start, strcspn(start, "}") + 1));
    return textf("%s %s", json_string_value(json_object_get(finding, "severity")),
                 json_string_value(json_object_get(finding, "text")));
}

static void values_that_do_not_fit_are_refused_naming_those_found(fixture *f)
{
    sql(f->db, "CREATE TYPE phase AS ENUM ('NEW', 'SENT')");
    static const char *const cases[][5] = {
        /* the column, its rows, pending, published, what is named */
        {"text DEFAULT 'PENDING'", "PENDING", "pending", "sent", "default 'PENDING', and rows"},
        {"varchar(9) DEFAULT 'PENDING'", "", "pendng", "SENT", "default 'PENDING'"},
        {"char(9) DEFAULT 'it''s'", "", "its", "SENT", "default 'it's'"},
        {"text", "CREATED,SENT", "NEW", "SENT", "'CREATED'"},
        {"text", "SENT", "pending", "sent", "'SENT'"},
        {"text", "NOT_SENT,not sent", "not sent", "sent", "'NOT_SENT'"},
        {"text DEFAULT 'NEW'", "NEW,SENT", "SENT", "NEW", "default 'NEW'"},
        {"smallint DEFAULT 0", "0", "1", "2", "default '0'"},
        {"boolean DEFAULT false", "true", "true", "false", "default 'false'"},
        {"phase", "", "new", "SENT", "'NEW', 'SENT'"},
        {"text CHECK (status IN ('NEW', 'SENT'))", "", "NEW", "sent", "'SENT'"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        sql(f->db, "CREATE TABLE t%zu (" MESSAGE ", status %s)", i, cases[i][0]);
        char *rows = (char *)textf("%s", cases[i][1]);
        for (const char *row; *cases[i][1] && (row = strsep(&rows, ",")) != NULL;)
            sql(f->db, "INSERT INTO t%zu (status) VALUES ('%s')", i, row);
        assert_contains(
            refusal(run_txbox(f, "adopt", textf("t%zu", i), VALUES(cases[i][2], cases[i][3]))),
            cases[i][4]);
    }
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.outbox"), 0);
    txbox_output(f, "adopt", "t0", VALUES("PENDING", "SENT"));
    txbox_output(f, "adopt", "t4", VALUES("PENDING", "SENT"));
    txbox_output(f, "adopt", "t7", VALUES("00", "-1"));
    txbox_output(f, "adopt", "t10", VALUES("NEW", "SENT"));
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.outbox"), 2);
}

static void processed_rows_are_not_sent_again_in_any_naming_convention(fixture *f)
{
    const char *const *names = LIST("ProcessedOnUtc", "processed_on", "sentAt", "DeliveredTime",
                                    "date_published", "completion_date", "dispatched-at");
    for (; *names != NULL; names++) {
        sql(f->db,
            "DROP TABLE IF EXISTS \"OutboxMessages\"; DELETE FROM txbox.outbox;"
            "CREATE TABLE \"OutboxMessages\" (\"Id\" uuid PRIMARY KEY DEFAULT gen_random_uuid(),"
            " \"Type\" text, \"Content\" text, \"OccurredOnUtc\" timestamptz, \"%s\" timestamptz);"
            "INSERT INTO \"OutboxMessages\" VALUES (DEFAULT, 'T', 'old', '2020-01-01', now()),"
            " (DEFAULT, 'T', 'b', '2020-01-03', NULL), (DEFAULT, 'T', 'a', '2020-01-02', NULL)",
            *names);
        txbox_output(f, "adopt", "OutboxMessages", "--topic", "t", "--key-column", "none");
        assert_string_equal(published(f), "a b");
    }
}

static void an_unknown_flag_is_pointed_at_and_no_backfill_is_advised(fixture *f)
{
    const char *const *columns = LIST("shipped_off timestamptz", "gone boolean", "msg_status int");
    for (; *columns != NULL; columns++) {
        sql(f->db,
            "DROP TABLE IF EXISTS t; CREATE TABLE t (" MESSAGE ", %s);"
            "INSERT INTO t DEFAULT VALUES",
            *columns);
        const char *advice = refusal(run_txbox(f, "adopt", "t"));
        assert_contains(advice, "--published-column");
        assert_contains(advice, test_copy(*columns, strcspn(*columns, " ")));
        assert_lacks(advice, "--backfill all");
    }
}

static void two_flags_or_an_inverted_one_need_a_decision(fixture *f)
{
    sql(f->db, "CREATE TABLE two (" MESSAGE ", sent_at timestamp, delivered_at timestamp);"
               "CREATE TABLE pair (" MESSAGE ", published_at timestamp, is_published boolean);"
               "CREATE TABLE t (" MESSAGE ", pending boolean);"
               "INSERT INTO t (payload, pending) VALUES ('old', false), ('new', true)");
    assert_contains(refusal(run_txbox(f, "adopt", "two")), "both sent_at and delivered_at");
    assert_contains(txbox_output(f, "adopt", "pair"), "<is_published>");
    assert_contains(refusal(run_txbox(f, "adopt", "t", "--published-column", "pending")),
                    "--pending-value true");
    txbox_output(f, "adopt", "t", "--published-column", "pending", VALUES("true", "false"));
    assert_string_equal(published(f), "new");
}

static void adopting_again_does_not_resend_rows_that_were_never_marked(fixture *f)
{
    sql(f->db, "CREATE TABLE t (" MESSAGE ")");
    txbox_output(f, "adopt", "t");
    sql(f->db, "ALTER TABLE t ADD sent_at timestamptz; INSERT INTO t (payload) VALUES ('once')");
    txbox_output(f, "adopt", "t");
    assert_contains(refusal(run_txbox(f, "adopt", "t", "--published-column", "sent_at")),
                    "--backfill none");
    assert_string_equal(published(f), "once");
}

static void doctor_finds_a_wrong_pending_value_and_adopting_again_mends_it(fixture *f)
{
    sql(f->db, "CREATE TABLE t (" MESSAGE ", status text DEFAULT 'PENDING')");
    txbox_output(f, "adopt", "t", VALUES("pending", "sent"), "--unchecked");
    sql(f->db, "INSERT INTO t (payload) VALUES ('stuck')");
    assert_contains(diagnosis(f), "problem only rows where status is 'pending' are sent, and it "
                                  "has the default 'PENDING'");
    txbox_output(f, "adopt", "t", VALUES("PENDING", "SENT"));
    assert_string_equal(published(f), "stuck");
    assert_contains(diagnosis(f), "ok ");

    const char *role = db_new_role(f->db);
    txbox_output(f, "grant", role, "--as", "operator");
    fixture_set(f, "TXBOX_DATABASE_URL", url_with_user(f->db->url, role));
    assert_contains(diagnosis(f), "warning its rows were not checked");
}

static void doctor_finds_triggers_that_are_off_and_the_rows_they_missed(fixture *f)
{
    sql(f->db, "CREATE TABLE t (" MESSAGE ", sent boolean)");
    txbox_output(f, "adopt", "t");
    sql(f->db, "ALTER TABLE t DISABLE TRIGGER USER; INSERT INTO t (payload) VALUES ('missed')");
    assert_contains(diagnosis(f), "problem a trigger");
    sql(f->db, "ALTER TABLE t ENABLE TRIGGER USER");
    assert_contains(diagnosis(f), "warning it has pending rows");
    sql(f->db, "DROP TRIGGER txbox_mark ON t; ALTER TABLE t DISABLE TRIGGER USER");
    assert_contains(diagnosis(f), "problem a trigger");
    txbox_output(f, "adopt", "t");
    assert_contains(diagnosis(f), "ok ");
    assert_string_equal(published(f), "missed");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        database_test(values_that_do_not_fit_are_refused_naming_those_found),
        database_test(processed_rows_are_not_sent_again_in_any_naming_convention),
        database_test(an_unknown_flag_is_pointed_at_and_no_backfill_is_advised),
        database_test(two_flags_or_an_inverted_one_need_a_decision),
        database_test(adopting_again_does_not_resend_rows_that_were_never_marked),
        database_test(doctor_finds_a_wrong_pending_value_and_adopting_again_mends_it),
        database_test(doctor_finds_triggers_that_are_off_and_the_rows_they_missed),
    };
    return run_fixture_tests(tests);
}
