/* A message's transaction is its own, whatever else goes down its connection. */
#include "consumer/model/statement.h"
#include "desk.h"

#define SEE "exec INSERT INTO seen VALUES (coalesce(current_setting('app.tenant', true), ''), user)"

static desk *open_with_seen(fixture *f)
{
    sql(f->db, "CREATE TABLE seen (tenant text, role text); CREATE TABLE account (tenant text)");
    return desk_open(f->db, NULL);
}

/* A later message of the group, and one of the next group, must see nothing. */
static void assert_nothing_leaks(fixture *f, desk *d, const char *setter)
{
    sql(f->db, "TRUNCATE seen, applied");
    desk_add(d, unique_name("set"), "a", textf("%s\n" SEE, setter));
    desk_add(d, unique_name("same"), "b", SEE);
    desk_add(d, unique_name("last"), "c", setter);
    desk_run(d);
    desk_add(d, unique_name("next"), "d", SEE);
    desk_run(d);
    assert_parked(f->db, "");
    assert_string_equal(
        sql_text(f->db, "SELECT string_agg((tenant <> '' OR role <> user)::text, ',') FROM seen"),
        "true,false,false");
}

static void settings_do_not_leak(fixture *f)
{
    desk *d = open_with_seen(f);
    for (const char *const *setter =
             LIST("exec SET LOCAL app.tenant = 'x'", "exec /* why */ set app.tenant = 'x'",
                  "query SELECT SET_CONFIG('app.tenant', 'x', true)",
                  "exec SELECT set_config('app.tenant', 'x', false)",
                  "exec DO $$ BEGIN SET app.tenant = 'x'; END $$");
         *setter != NULL; setter++)
        assert_nothing_leaks(f, d, *setter);
}

static void settings_do_not_leak_through_a_pooler(fixture *f)
{
    test_server *pooler = server_start("pgbouncer", LIST("--in-front-of", shared_postgres_url()));
    f->db = db_connect(url_with_port(f->db->url, url_port(pooler->url)));
    settings_do_not_leak(f);
}

static void a_trigger_does_not_leak(fixture *f)
{
    desk *d = open_with_seen(f);
    sql(f->db,
        "CREATE FUNCTION enter() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
        "PERFORM set_config('app.tenant', NEW.tenant, true); RETURN NEW; END $$;"
        "CREATE TRIGGER enter BEFORE INSERT ON account FOR EACH ROW EXECUTE FUNCTION enter()");
    assert_nothing_leaks(f, d, "exec INSERT INTO account VALUES ('x')");
}

static void a_view_does_not_leak(fixture *f)
{
    sql(f->db, "CREATE VIEW enter AS SELECT set_config('app.tenant', 'x', true)");
    assert_nothing_leaks(f, open_with_seen(f), "exec SELECT * FROM enter");
}

static void a_role_does_not_leak(fixture *f)
{
    const char *role = db_new_role(f->db);
    desk *d = open_with_seen(f);
    sql(db_as_superuser(f->db), "GRANT %s TO %s; GRANT ALL ON seen, applied, applied_n_seq TO %s",
        role, f->db->name, role);
    assert_nothing_leaks(f, d, textf("exec SET LOCAL ROLE %s", role));
    assert_nothing_leaks(f, d, textf("exec SET ROLE %s", role));
    sql(f->db, "CREATE FUNCTION enter() RETURNS void LANGUAGE sql AS 'SET LOCAL ROLE %s'", role);
    assert_nothing_leaks(f, d, "exec SELECT enter()");
}

static void temporary_tables_do_not_leak(fixture *f)
{
    sql(f->db, "CREATE TABLE sizes (n int);"
               "CREATE FUNCTION stage() RETURNS void LANGUAGE plpgsql AS $$ BEGIN "
               "CREATE TEMP TABLE IF NOT EXISTS work (n int) ON COMMIT DROP;"
               "INSERT INTO work VALUES (1); INSERT INTO sizes SELECT count(*) FROM work; END $$");
    desk *in_a_function = desk_open(f->db, NULL), *in_the_open = desk_open(f->db, NULL);
    for (int i = 0; i < 3; i++) {
        desk_add(in_a_function, textf("f%d", i), NULL, "exec SELECT stage()");
        desk_add(in_the_open, textf("o%d", i), NULL,
                 "exec CREATE TEMP TABLE work (n int)\nexec SELECT stage()");
    }
    desk_run(in_a_function);
    desk_run(in_the_open);
    assert_string_equal(sql_text(f->db, "SELECT string_agg(n::text, '') FROM sizes"), "111111");
}

static void a_deferred_constraint_is_checked_at_the_end_of_its_message(fixture *f)
{
    sql(f->db, "CREATE TABLE parent (id int PRIMARY KEY);"
               "CREATE TABLE child (id int REFERENCES parent DEFERRABLE INITIALLY DEFERRED);"
               "CREATE TABLE ward (id int REFERENCES parent DEFERRABLE)");
    desk *d = desk_open(f->db, LIST("retry.max_attempts", "1"));
    desk_add(d, "first", NULL, "");
    desk_add(d, "defers", NULL,
             "exec INSERT INTO child VALUES (1)\nexec INSERT INTO parent VALUES (1)");
    desk_run(d);
    assert_int_equal(d->calls, 2);

    desk_add(d, "orphan", NULL, "exec INSERT INTO child VALUES (2)");
    desk_add(d, "late_parent", NULL, "exec INSERT INTO parent VALUES (2)");
    desk_add(d, "immediate", NULL,
             "exec INSERT INTO ward VALUES (3)\nexec INSERT INTO parent VALUES (3)");
    desk_add(d, "fine", NULL, "");
    desk_add(d, "last", NULL, "exec INSERT INTO child VALUES (4)");
    desk_run(d);
    assert_string_equal(applied_ids(f->db), "first,defers,late_parent,fine");
    assert_parked(f->db,
                  "orphan:dead:1:sql_error,immediate:dead:1:sql_error,last:dead:1:sql_error");
}

static void a_query_behind_a_failure_does_not_see_it(fixture *f)
{
    desk *d = desk_open(f->db, NULL);
    sql(f->db, "INSERT INTO fixed VALUES ('it')");
    desk_add(d, "1", "a", "");
    desk_add(d, "2", "b", "exec SELECT 1 / 0");
    desk_add(d, "3", "c", "until it"); /* it would reject if its query failed */
    desk_add(d, "4", "b", "");
    desk_run(d);
    assert_string_equal(applied_ids(f->db), "1,3");
    assert_parked(f->db, "2:dead:1:bad_data,4:waiting:0");
}

static void giving_up_early_undoes_its_writes_and_reruns_nobody(fixture *f)
{
    desk *d = desk_open(f->db, NULL);
    desk_add(d, "1", "a", "");
    desk_add(d, "2", "b", "exec INSERT INTO fixed VALUES ('2')\nretry 1");
    desk_add(d, "3", "c", "exec INSERT INTO fixed VALUES ('3')\nreject no");
    desk_add(d, "4", "d", "");
    desk_run(d);
    assert_int_equal(d->calls, 4);
    assert_string_equal(applied_ids(f->db), "1,4");
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM fixed"), 0);
}

static void giving_up_after_a_query_undoes_its_writes(fixture *f)
{
    desk *d = desk_open(f->db, NULL);
    desk_add(d, "1", "a", "");
    desk_add(d, "2", "b", "query INSERT INTO fixed VALUES ('2')\nretry 1");
    desk_add(d, "3", "c", "");
    desk_run(d);
    assert_string_equal(applied_ids(f->db), "1,3");
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM fixed"), 0);
    assert_parked(f->db, "2:retrying:1:retry");
}

static void a_group_that_runs_out_of_time_leaves_the_rest_unclaimed(fixture *f)
{
    desk *d = desk_open(f->db, NULL);
    desk_add(d, "1", "a", "sleep 250");
    desk_add(d, "2", "a", "");
    desk_add(d, "1", "b", "other bytes");
    assert_int_equal(desk_step(d), TXBOX_OK);
    assert_int_equal(d->count, 2);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.claim"), 1);
    desk_run(d);
    assert_string_equal(applied_ids(f->db), "1,2");
    assert_parked(f->db, "1:dead:0:conflict");
}

static void transaction_control_is_refused(fixture *f)
{
    for (const char *const *statement =
             LIST("COMMIT", " commit and chain", ";COMMIT", "/* a /* b */ */ END", "-- x\nROLLBACK",
                  "abort", "BEGIN", "PREPARE TRANSACTION 'x'", "DEALLOCATE ALL",
                  "SET LOCAL TRANSACTION READ ONLY", "COPY fixed FROM STDIN", "DISCARD ALL");
         *statement != NULL; statement++)
        assert_int_equal(txbox_statement_classify(*statement), TXBOX_STATEMENT_REFUSED);
    assert_int_equal(txbox_statement_classify("(SELECT 'commit')"), TXBOX_STATEMENT_PLAIN);
    assert_int_equal(txbox_statement_classify("SET transaction.kind = 1"), TXBOX_STATEMENT_PLAIN);
    assert_int_equal(txbox_statement_classify("/* open"), TXBOX_STATEMENT_PLAIN);

    desk *d = desk_open(f->db, NULL);
    desk_add(d, "1", NULL, "exec INSERT INTO fixed VALUES ('1')\nexec COMMIT");
    desk_add(d, "2", NULL, "exec INSERT INTO fixed VALUES ('2'); COMMIT");
    desk_add(d, "3", NULL, "exec DO $$ BEGIN INSERT INTO fixed VALUES ('3'); COMMIT; END $$");
    desk_run(d);
    assert_parked(f->db, "1:dead:1:bad_statement,2:dead:1:bad_statement,3:dead:1:bad_statement");
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM fixed"), 0);
}

/* It fails without a round trip, so its neighbour's statements are still unanswered. */
static void a_refused_statement_does_not_confuse_the_next_transaction(fixture *f)
{
    desk *d = desk_open(f->db, LIST("retry.max_attempts", "1"));
    desk_add(d, "old", "a", "");
    desk_add(d, "dead", "b", "reject no");
    desk_run(d);
    desk_add(d, "old", "a", "");
    desk_add(d, "follower", "b", "");
    desk_add(d, "fine", NULL, "");
    desk_add(d, "refused", NULL, "exec COMMIT");
    desk_run(d);
    assert_string_equal(applied_ids(f->db), "old,fine");
    assert_parked(f->db, "dead:dead:1:rejected,follower:waiting:0,refused:dead:1:bad_statement");
}

static txbox_outcome store_id(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)user;
    txbox_query(tx, "INSERT INTO numbers VALUES ($1) RETURNING *", txbox_message_id(msg));
    return TXBOX_DONE;
}

static void a_change_to_the_schema_fails_no_message(fixture *f)
{
    sql(f->db,
        "CREATE TABLE numbers (n int);"
        "ALTER DATABASE %s SET default_transaction_isolation = serializable",
        f->db->name);
    desk *d = desk_open(f->db, NULL);
    d->handle = store_id;
    desk_add(d, "1", NULL, "");
    desk_run(d);
    sql(f->db, "ALTER TABLE numbers ADD note text");
    desk_add(d, "2", NULL, "");
    desk_run(d);
    sql(f->db, "ALTER TABLE numbers ALTER n TYPE bigint");
    desk_add(d, "5000000000", NULL, "");
    desk_run(d);
    assert_parked(f->db, "");
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM numbers"), 3);
}

static void the_commit_is_synchronous_whatever_the_default(fixture *f)
{
    sql(f->db,
        "ALTER DATABASE %s SET synchronous_commit = off; CREATE TABLE modes (mode text);"
        "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
        "INSERT INTO modes VALUES (current_setting('synchronous_commit')); RETURN NULL; END $$;"
        "CREATE CONSTRAINT TRIGGER note AFTER INSERT ON txbox.parked INITIALLY DEFERRED "
        "FOR EACH ROW EXECUTE FUNCTION note()",
        f->db->name);
    desk *d = desk_open(f->db, NULL);
    desk_add(d, "1", NULL, "reject no");
    desk_run(d);
    assert_string_equal(sql_text(f->db, "SELECT mode FROM modes"), "on");
}

static void assert_each_has_its_own_transaction(fixture *f, const char *word)
{
    enum { MESSAGES = 200, KEYS = 10 };
    sql(f->db, "DROP TABLE IF EXISTS latest; CREATE TABLE latest (key int PRIMARY KEY, n int, at "
               "timestamptz); LISTEN changes");
    desk *d = desk_open(f->db, NULL);
    for (int n = 0; n < MESSAGES; n++)
        desk_add(d, textf("%s%d", word, n), textf("%d", n / (MESSAGES / KEYS)),
                 textf("%s INSERT INTO latest VALUES (%d, %d, now()) ON CONFLICT (key) DO UPDATE "
                       "SET n = excluded.n, at = excluded.at WHERE latest.at < now()\n"
                       "exec SELECT pg_notify('changes', 'same')",
                       word, n / (MESSAGES / KEYS), n % (MESSAGES / KEYS)));
    desk_run(d);
    assert_int_equal(sql_int(f->db, "SELECT min(n) FROM latest"), MESSAGES / KEYS - 1);
    assert_true(sql_bool(f->db, "SELECT count(DISTINCT xid) = count(*) FROM applied"));
    int notices = 0;
    for (PGnotify *notice; (notice = PQnotifies(f->db->conn)) != NULL; PQfreemem(notice))
        notices++;
    assert_int_equal(notices, MESSAGES);
}

static void the_time_the_id_and_notices_are_the_messages_own(fixture *f)
{
    assert_each_has_its_own_transaction(f, "exec");
    assert_each_has_its_own_transaction(f, "query");
}

#define SESSION_STATE                                                                           \
    "(SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objid = 7 AND classid = 0 " \
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())) "         \
    "+ (SELECT count(*) FROM pg_cursors WHERE name = 'c') + (SELECT count(*) FROM "             \
    "pg_listening_channels())"

static void no_lock_cursor_or_listener_outlives_its_message(fixture *f)
{
    sql(f->db, "CREATE TABLE found (n int)");
    desk *d = desk_open(f->db, NULL);
    for (const char *const *maker =
             LIST("exec SELECT pg_advisory_lock(7)", "query SELECT pg_advisory_lock(7)",
                  "read SELECT pg_advisory_lock(7)",
                  "read SELECT pg_advisory_lock(7), 1 / (random() * 0)::int",
                  "query DECLARE c CURSOR WITH HOLD FOR SELECT 1", "exec LISTEN news");
         *maker != NULL; maker++) {
        for (const char *const *end =
                 LIST("", "reject no", "exec SELECT 1 / 0", "query SELECT 1 / 0");
             *end != NULL; end++) {
            desk_add(d, unique_name("make"), NULL, textf("%s\n%s", *maker, *end));
            desk_run(d);
            assert_int_equal(sql_int(f->db, "SELECT " SESSION_STATE), 0);
            desk_add(d, unique_name("make"), NULL, textf("%s\n%s", *maker, *end));
            desk_add(d, unique_name("look"), NULL, "exec INSERT INTO found SELECT " SESSION_STATE);
            desk_run(d);
        }
    }
    assert_string_equal(sql_text(f->db, "SELECT count(*) || ' ' || sum(n) FROM found"), "24 0");
}

static void a_savepoint_catches_a_unique_violation(fixture *f)
{
    sql(f->db, "CREATE TABLE names (name text PRIMARY KEY); INSERT INTO names VALUES ('taken')");
    desk *d = desk_open(f->db, NULL);
    for (const char *const *word = LIST("exec", "query"); *word != NULL; word++)
        desk_add(d, *word, NULL,
                 textf("exec INSERT INTO names VALUES ('%s')\nexec SAVEPOINT s\n%s INSERT INTO "
                       "names VALUES ('taken')\nexec ROLLBACK TO s",
                       *word, *word));
    desk_add(d, "earlier", NULL,
             "exec SAVEPOINT s\nexec INSERT INTO names VALUES ('taken')\nexec SAVEPOINT s\nexec "
             "ROLLBACK TO s");
    desk_add(d, "unknown", NULL, "query INSERT INTO names VALUES ('taken')\nexec ROLLBACK TO s");
    desk_run(d);
    assert_string_equal(applied_ids(f->db), "exec,query");
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM names"), 3);
    assert_parked(f->db, "earlier:dead:1:bad_data,unknown:dead:1:bad_data");
}

static void an_error_names_its_statement(fixture *f)
{
    desk *d = desk_open(f->db, NULL);
    desk_add(d, "1", NULL, "exec SELECT 1\nexec SELECT 2 / 0\nexec SELECT 3");
    desk_run(d);
    assert_string_equal(sql_text(f->db, "SELECT split_part(error, '; in: ', 2) FROM txbox.parked"),
                        "SELECT 2 / 0");
}

static void a_read_sees_its_key_and_cannot_write(fixture *f)
{
    desk *d = desk_open(f->db, NULL);
    desk_add(d, "1", "a", "exec INSERT INTO fixed VALUES ('it')");
    desk_add(d, "2", "a", "read SELECT 1 / count(*) FROM fixed");
    desk_add(d, "3", "b",
             "exec INSERT INTO fixed VALUES ('own')\nread SELECT 1 / count(*) FROM fixed WHERE "
             "name = 'own'");
    desk_add(d, "4", "c", "read DELETE FROM fixed");
    desk_add(d, "5", "d", "read SELECT FROM fixed FOR UPDATE");
    desk_run(d);
    assert_string_equal(applied_ids(f->db), "1,2,3");
    assert_parked(f->db, "4:dead:1:bad_statement,5:dead:1:bad_statement");
}

static txbox_outcome store_mood(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)msg, (void)user;
    txbox_read(tx, "SELECT FROM moods WHERE mood = $1", "glad");
    txbox_exec(tx, "INSERT INTO moods VALUES ($1)", "glad");
    return TXBOX_DONE;
}

static void replacing_an_enum_type_costs_no_attempt(fixture *f)
{
    sql(f->db, "CREATE TYPE mood AS ENUM ('glad'); CREATE TABLE moods (mood mood)");
    desk *d = desk_open(f->db, NULL);
    d->handle = store_mood;
    for (int round = 0; round < 3; round++) {
        for (int n = 0; n < 5; n++)
            desk_add(d, unique_name("m"), NULL, "");
        desk_run(d);
        sql(f->db, "ALTER TYPE mood RENAME TO old; CREATE TYPE mood AS ENUM ('sad', 'glad');"
                   "ALTER TABLE moods ALTER mood TYPE mood USING mood::text::mood; DROP TYPE old");
    }
    assert_parked(f->db, "");
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM moods"), 15);
}

static txbox_outcome only_exec(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)user;
    txbox_exec(tx, txbox_message_text(msg));
    return TXBOX_DONE;
}

static void read_only_mode_does_not_leak(fixture *f)
{
    desk *d = desk_open(f->db, NULL);
    d->handle = only_exec;
    desk_add(d, "1", NULL, "SELECT set_config('transaction_read_only', 'on', true)");
    desk_add(d, "2", NULL, "INSERT INTO fixed VALUES ('2')");
    assert_int_equal(desk_step(d), TXBOX_OK);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM fixed"), 1);
    desk_run(d);
    assert_parked(f->db, "1:dead:1:bad_statement");
}

/* Several workers' jobs share a chain, and a worker that is about to call brings its running one.
 */
static void a_chain_commits_the_jobs_behind_a_running_one(fixture *f)
{
    desk *d = desk_open(f->db, NULL);
    for (size_t i = 0; i < 3; i++) {
        desk_add(d, textf("%zu", i), NULL, "");
        txbox_job *job = d->jobs[i];
        job->facts.incarnation =
            sql_int(f->db, "SELECT txbox.incarnation_of(%d)", (int)d->consumer->owner);
        job->facts.scope = sql_int(f->db, "SELECT id FROM txbox.claim_scope");
        txbox_jobs_begin(&job, 1)->time_left_ms = 10000;
        txbox_job_move(job, TXBOX_JOB_ADMITTED, TXBOX_RESULT_NONE);
        txbox_job_move(job, TXBOX_JOB_RUNNING, TXBOX_RESULT_NONE);
        if (i != 1)
            txbox_job_finish(job, TXBOX_RESULT_APPLIED);
    }
    txbox_chain_finish(&(txbox_chain){d->consumer, d->group->lane_settings, d->jobs, d->count});
    assert_string_equal(
        sql_text(f->db, "SELECT string_agg(txbox.readable(id), ',' ORDER BY id) FROM txbox.claim"),
        "0,2");
    assert_int_equal(d->jobs[1]->state, TXBOX_JOB_RUNNING);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        database_test(settings_do_not_leak),
        database_test(settings_do_not_leak_through_a_pooler),
        database_test(a_trigger_does_not_leak),
        database_test(a_view_does_not_leak),
        database_test(a_role_does_not_leak),
        database_test(temporary_tables_do_not_leak),
        database_test(a_deferred_constraint_is_checked_at_the_end_of_its_message),
        database_test(a_query_behind_a_failure_does_not_see_it),
        database_test(giving_up_early_undoes_its_writes_and_reruns_nobody),
        database_test(giving_up_after_a_query_undoes_its_writes),
        database_test(a_group_that_runs_out_of_time_leaves_the_rest_unclaimed),
        database_test(transaction_control_is_refused),
        database_test(a_refused_statement_does_not_confuse_the_next_transaction),
        database_test(a_change_to_the_schema_fails_no_message),
        database_test(the_commit_is_synchronous_whatever_the_default),
        database_test(the_time_the_id_and_notices_are_the_messages_own),
        database_test(no_lock_cursor_or_listener_outlives_its_message),
        database_test(a_savepoint_catches_a_unique_violation),
        database_test(an_error_names_its_statement),
        database_test(a_read_sees_its_key_and_cannot_write),
        database_test(replacing_an_enum_type_costs_no_attempt),
        database_test(read_only_mode_does_not_leak),
        database_test(a_chain_commits_the_jobs_behind_a_running_one),
    };
    return run_fixture_tests(tests);
}
