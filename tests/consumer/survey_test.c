/* Large groups skip the reset between messages, if nothing in the database can change a setting. */
#include "desk.h"

#define SEE "exec INSERT INTO seen VALUES (current_setting('app.tenant', true))"
#define PLPGSQL(body) "CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS $$" body "$$"

enum { LARGE_GROUP = 40 };

static bool hides_settings(test_db *db, const char *definition)
{
    sql(db, "BEGIN; SET LOCAL check_function_bodies = off; %s", definition);
    bool hides = sql_bool(db, "SELECT txbox.hides_settings()");
    sql(db, "ROLLBACK");
    return hides;
}

static void every_way_to_change_a_setting_is_seen(fixture *f)
{
    sql(f->db, "CREATE TABLE t (n int)");
    for (const char *const *definition = LIST(
             PLPGSQL("BEGIN SET LOCAL app.a = 1; END"), PLPGSQL("BEGIN NULL;set role x; END"),
             PLPGSQL("BEGIN NULL; -- update the tenant\r\n SET app.a = 1; END"),
             PLPGSQL("BEGIN /* why */ RESET ALL; END"),
             PLPGSQL("BEGIN IF true THEN\n\tSet app.a = 1; END IF; END"),
             PLPGSQL("BEGIN IF true THEN NULL; ELSE SET app.a = 1; END IF; END"),
             PLPGSQL("BEGIN FOR r IN SELECT FROM t FOR UPDATE LOOP SET app.a = 1; END LOOP; END"),
             PLPGSQL("BEGIN EXECUTE current_setting('app.statement'); END"),
             PLPGSQL("BEGIN DO 'BEGIN END'; END"),
             PLPGSQL("BEGIN PERFORM \"set_config\"('app.a', '1', true); END"),
             PLPGSQL("BEGIN UPDATE pg_settings SET setting = '1'; END"),
             "CREATE PROCEDURE p() LANGUAGE sql AS 'SET app.a = 1'",
             "CREATE FUNCTION f() RETURNS text RETURN set_config('app.a', '1', true)",
             "CREATE FUNCTION f(a text = set_config('app.a', '1', true)) RETURNS int RETURN 1",
             "CREATE VIEW v AS SELECT set_config('app.a', '1', true)",
             "CREATE POLICY p ON t USING (set_config('app.a', '1', true) = '1')",
             "ALTER TABLE t ADD a text DEFAULT set_config('app.a', '1', true)",
             "CREATE TRIGGER g BEFORE UPDATE ON t FOR EACH ROW "
             "WHEN (set_config('app.a', '1', true) = '') "
             "EXECUTE FUNCTION suppress_redundant_updates_trigger()",
             "CREATE EXTENSION pg_trgm");
         *definition != NULL; definition++) {
        if (!hides_settings(f->db, *definition))
            fail_test("not seen: %s", *definition);
    }
}

static void everyday_routines_cost_no_reset(fixture *f)
{
    for (const char *const *definition = LIST(
             PLPGSQL("BEGIN UPDATE t\n SET executed_at = now(), offset_ms = 1; END"),
             PLPGSQL("BEGIN INSERT INTO t VALUES (1) ON CONFLICT (n) DO UPDATE SET n = 2; END"),
             "CREATE FUNCTION f() RETURNS text RETURN current_setting('app.a')",
             "CREATE EXTENSION pgcrypto; CREATE EXTENSION \"uuid-ossp\"");
         *definition != NULL; definition++) {
        if (hides_settings(f->db, *definition))
            fail_test("taken to change a setting: %s", *definition);
    }
}

static void assert_large_group_leaks_nothing(fixture *f, desk *d, const char *setter)
{
    sql(f->db, "TRUNCATE seen");
    desk_add(d, unique_name("set"), NULL, textf("%s\n" SEE, setter));
    for (int n = 1; n < LARGE_GROUP; n++)
        desk_add(d, unique_name("see"), NULL, SEE);
    desk_run(d);
    assert_parked(f->db, "");
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM seen WHERE tenant = 'x'"), 1);
}

static desk *open_surveyed(fixture *f)
{
    sql(f->db, "CREATE TABLE seen (tenant text); CREATE VIEW v AS SELECT 'x'::text AS tenant;"
               "CREATE FUNCTION enter() RETURNS void LANGUAGE plpgsql AS 'BEGIN END'");
    desk *d = desk_open(f->db, NULL);
    assert_large_group_leaks_nothing(f, d, "exec SET LOCAL app.tenant = 'x'");
    assert_true(txbox_isolation_is_trusted(&d->session->isolation, LARGE_GROUP));
    return d;
}

static void a_function_replaced_after_the_survey_does_not_leak(fixture *f)
{
    desk *d = open_surveyed(f);
    sql(f->db, "CREATE OR REPLACE FUNCTION enter() RETURNS void LANGUAGE plpgsql "
               "AS $$ BEGIN SET LOCAL app.tenant = 'x'; END $$");
    for (int i = 0; i < 2; i++)
        assert_large_group_leaks_nothing(f, d, "exec SELECT enter()");
}

static void a_view_replaced_after_the_survey_does_not_leak(fixture *f)
{
    desk *d = open_surveyed(f);
    sql(f->db, "CREATE OR REPLACE VIEW v AS SELECT set_config('app.tenant', 'x', true) AS tenant");
    assert_large_group_leaks_nothing(f, d, "exec SELECT * FROM v");
}

static void a_change_by_someone_else_does_not_break_up_the_group(fixture *f)
{
    desk *d = open_surveyed(f);
    sql(f->db, "TRUNCATE applied; CREATE TEMPORARY VIEW report AS SELECT 1");
    for (int n = 0; n < LARGE_GROUP; n++)
        desk_add(d, unique_name("see"), NULL, SEE);
    desk_run(d);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM applied"), LARGE_GROUP);
    assert_int_equal(sql_int(f->db, "SELECT count(DISTINCT xid) FROM applied"), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        database_test(every_way_to_change_a_setting_is_seen),
        database_test(everyday_routines_cost_no_reset),
        database_test(a_function_replaced_after_the_survey_does_not_leak),
        database_test(a_view_replaced_after_the_survey_does_not_leak),
        database_test(a_change_by_someone_else_does_not_break_up_the_group),
    };
    return run_fixture_tests(tests);
}
