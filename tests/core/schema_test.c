#include "core/store/schema.h"
#include "support/test.h"

static void hosts_can_migrate_at_once_and_again(fixture *f)
{
    sql(f->db, "ALTER DATABASE %s SET default_transaction_isolation = serializable", f->db->name);
    test_process *hosts[4];
    for (size_t i = 0; i < 4; i++)
        hosts[i] = start_txbox(f, "migrate");
    size_t installs = 0;
    for (size_t i = 0; i < 4; i++) {
        assert_int_equal(process_wait(hosts[i]), 0);
        installs += count_occurrences(process_log(hosts[i]), "is now at version");
    }
    assert_int_equal(installs, 1);
    assert_contains(run_txbox(f, "migrate").err, "already at version");
    assert_int_equal(sql_int(f->db, "SELECT max(version) FROM txbox.migration"),
                     txbox_schema_version());
    assert_false(sql_bool(f->db, "SELECT rolsuper FROM pg_roles WHERE rolname = current_user"));
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM pg_extension WHERE extname <> 'plpgsql'"),
                     0);
}

static void a_failed_migration_leaves_nothing_behind(fixture *f)
{
    sql(f->db, "CREATE SCHEMA txbox; CREATE TABLE txbox.instance ()");
    run_result result = run_txbox(f, "migrate");
    assert_int_equal(result.code, 1);
    assert_contains(result.err, "\"instance\" already exists");
    assert_true(sql_bool(f->db, "SELECT to_regclass('txbox.parked') IS NULL"));
}

static void the_printed_schema_is_the_migrated_one(fixture *f)
{
    sql(f->db, "%s", txbox_output(f, "migrate", "--print"));
    assert_contains(run_txbox(f, "migrate").err, "already at version");
    const char *code =
        txbox_output(f, "migrate", "--print", "--after", textf("%d", txbox_schema_version()));
    assert_lacks(code, "CREATE TABLE txbox.");
    sql(f->db, "%s", code);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.code"), 1);
}

static void expect_refusal(fixture *f, const char *advice)
{
    run_result result = run_txbox(f, "config", "history");
    assert_int_equal(result.code, 4);
    assert_contains(result.err, advice);
}

static void a_schema_that_cannot_be_used_is_refused_with_the_cure(fixture *f)
{
    expect_refusal(f, "no txbox schema; run: txbox migrate");
    db_migrate(f->db);

    sql(f->db, "INSERT INTO txbox.migration VALUES (9999, 'later')");
    txbox_output(f, "config", "history");
    sql(f->db, "UPDATE txbox.migration SET breaks_older = true WHERE version = 9999");
    expect_refusal(f, "upgrade the program");

    sql(f->db, "DELETE FROM txbox.migration WHERE version >= %d", txbox_schema_version());
    expect_refusal(f, "run: txbox migrate");

    fixture_set(f, "TXBOX_DATABASE_URL", url_with_user(f->db->url, db_new_role(f->db)));
    expect_refusal(f, "txbox grant");
}

/* Stands for another build's code, which `record` tells of. */
static void install_other_code(fixture *f, const char *record)
{
    db_migrate(f->db);
    sql(f->db,
        "CREATE OR REPLACE FUNCTION txbox.readable(bytes bytea) RETURNS text RETURN 'other'; %s",
        record);
}

static bool has_other_code(fixture *f)
{
    return sql_bool(f->db, "SELECT txbox.readable('x') = 'other'");
}

static void older_code_is_refused_and_then_replaced(fixture *f)
{
    const char *const *records =
        LIST("UPDATE txbox.code SET release = '{0,1,9}'", "UPDATE txbox.code SET digest = 1");
    for (; *records != NULL; records++) {
        install_other_code(f, *records);
        expect_refusal(f, "older than this program; run: txbox migrate");
        assert_contains(run_txbox(f, "migrate").err, "is now at version");
        assert_false(has_other_code(f));
        txbox_output(f, "config", "history");
    }
}

static void newer_code_is_used_and_never_replaced(fixture *f)
{
    const char *const *records =
        LIST("INSERT INTO txbox.code SELECT release, 1 FROM txbox.code",
             "DELETE FROM txbox.code; INSERT INTO txbox.code VALUES ('{100,0,0}', 1)",
             "DELETE FROM txbox.code; INSERT INTO txbox.migration VALUES (9999, 'later')");
    for (; *records != NULL; records++) {
        install_other_code(f, *records);
        assert_contains(run_txbox(f, "migrate").err, "already at version");
        sql(f->db, "%s", txbox_output(f, "migrate", "--print"));
        assert_true(has_other_code(f));
        txbox_output(f, "config", "history");
    }
    sql(f->db, "UPDATE txbox.migration SET breaks_older = true WHERE version = 9999");
    assert_int_equal(run_txbox(f, "migrate").code, 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        test_with(hosts_can_migrate_at_once_and_again, EMPTY_DATABASE),
        test_with(a_failed_migration_leaves_nothing_behind, EMPTY_DATABASE),
        test_with(the_printed_schema_is_the_migrated_one, EMPTY_DATABASE),
        test_with(a_schema_that_cannot_be_used_is_refused_with_the_cure, EMPTY_DATABASE),
        test_with(older_code_is_refused_and_then_replaced, EMPTY_DATABASE),
        test_with(newer_code_is_used_and_never_replaced, EMPTY_DATABASE),
    };
    return run_fixture_tests(tests);
}
