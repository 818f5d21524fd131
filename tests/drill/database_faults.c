/* PostgreSQL goes down, moves, or is badly kept. */
#include "fault.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { CRASHES_MAX = 15 };

/* Runs each statement in a transaction of its own, as ALTER SYSTEM demands. */
static void as_superuser(drill *d, const char *const *statements)
{
    test_db *admin = db_as_superuser(d->f->db);
    for (; *statements != NULL; statements++)
        sql(admin, "%s", *statements);
    PQfinish(admin->conn);
    admin->conn = NULL;
}

static void interrupt(drill *d, const char *action, const char *remedy)
{
    server_do(d->f->db_server, action);
    meanwhile(d);
    server_do(d->f->db_server, remedy);
    PQreset(d->f->db->conn); /* the proxy may not have passed on the old connection's end yet */
}

static void database_crashed(drill *d)
{
    interrupt(d, "crash", "start");
}

/* Crashes the server, and returns the last count that it gave. */
static int64_t count_until_crash(drill *d, const char *query)
{
    const test_server *server = d->f->db_server;
    test_process *crash = process_start(LIST(server->script, "crash", server->dir), NULL);
    int64_t count = 0;
    for (bool is_up = true; is_up;) {
        bool is_crashing = process_is_running(crash);
        PGresult *rows = PQexec(d->f->db->conn, query);
        is_up = PQntuples(rows) == 1 && is_crashing;
        if (PQntuples(rows) == 1)
            count = strtoll(PQgetvalue(rows, 0, 0), NULL, 10);
        PQclear(rows);
    }
    assert_int_equal(process_wait(crash), 0);
    return count;
}

/* Each flush is put off for 100 ms, which takes fsync. Commits that wait for none show meanwhile.
 */
static bool crash_undoes_visible_commits(drill *d)
{
    const char *count = "SELECT count(*) FROM marker";
    await_keys(d, 0, BUSY_KEYS);
    as_superuser(d, LIST("ALTER SYSTEM SET fsync = on", "ALTER SYSTEM SET commit_delay = 100000",
                         "ALTER SYSTEM SET commit_siblings = 0",
                         "ALTER SYSTEM SET wal_writer_delay = '10s'", "SELECT pg_reload_conf()"));
    sql(d->f->db, "DELETE FROM marker; SELECT write('%s', 0, %d, 40, 'marker')", d->topic,
        BUSY_KEYS);
    wait_until(sql_int(d->f->db, "%s", count) > 0);
    /* With no reload, these take effect at the next start. */
    as_superuser(d,
                 LIST("ALTER SYSTEM RESET fsync", "ALTER SYSTEM RESET commit_delay",
                      "ALTER SYSTEM RESET commit_siblings", "ALTER SYSTEM RESET wal_writer_delay"));
    int64_t seen = count_until_crash(d, count);

    for (int i = 0; i < PAIR; i++)
        proxy_cut(actor_of(d, CONSUMER, i)->to_database);
    server_do(d->f->db_server, "start");
    PQreset(d->f->db->conn);
    int64_t kept = sql_int(d->f->db, "%s", count);
    for (int i = 0; i < PAIR; i++)
        proxy_resume(actor_of(d, CONSUMER, i)->to_database);
    return kept < seen;
}

static void database_crashed_before_flush(drill *d)
{
    for (int tries = 1; !crash_undoes_visible_commits(d); tries++)
        if (tries == CRASHES_MAX)
            fail_test("no crash came between a commit and its flush");
    meanwhile(d);
}

static void database_restarted(drill *d)
{
    interrupt(d, "stop", "start");
}

static void database_frozen(drill *d)
{
    interrupt(d, "freeze", "thaw");
}

static void backends_terminated(drill *d)
{
    wait_until(sql_int(d->f->db, "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity"
                                 " WHERE usename = user AND pid <> pg_backend_pid()") > 0);
    meanwhile(d);
}

/* The standby is synchronous: a failover that loses writers' commits is beyond the promises. */
static void standby_promoted(drill *d)
{
    test_server *standby = drill_start_postgres("--standby-of", d->f->db_server->dir);
    as_superuser(
        d, LIST("ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()"));
    wait_for_text(db_as_superuser(d->f->db), "sync", "SELECT sync_state FROM pg_stat_replication");
    await_keys(d, 0, BUSY_KEYS);
    server_do(d->f->db_server, "crash");
    server_do(standby, "promote");
    drill_move_to(d, standby);
    meanwhile(d);
}

/* With messages in flight. */
static void dump_restored(drill *d)
{
    proxy_cut(d->to_database);
    for (int i = 0; i < ACTORS; i++)
        proxy_cut(d->actors[i].to_database);
    /* A commit that was on its way must not land after the dump has begun. */
    wait_for_int(db_connect(d->f->db_server->url), 0,
                 "SELECT count(*) FROM pg_stat_activity WHERE usename = '%s' AND state <> 'idle'",
                 d->f->db->name);
    test_server *copy = drill_copy_database(d);
    server_do(d->f->db_server, "crash");
    drill_move_to(d, copy);
    meanwhile(d);
}

/* Whatever else this round does to PostgreSQL, the pooler hides. */
static void behind_pgbouncer(drill *d)
{
    test_server *pooler = server_start("pgbouncer", LIST("--in-front-of", d->f->db_server->url));
    for (int i = 0; i < ACTORS; i++)
        proxy_redirect(d->actors[i].to_database, url_port(pooler->url));
    await_keys(d, 0, BUSY_KEYS);
    meanwhile(d);
    await_keys(d, 0, BUSY_KEYS);
    for (int i = 0; i < ACTORS; i++)
        proxy_redirect(d->actors[i].to_database, url_port(d->f->db_server->url));
    server_do(pooler, "crash");
}

/* An inner fault may end the transaction first, so the commit is allowed to fail. */
static void keep_open(drill *d, const char *statements)
{
    test_db *session = db_connect(d->f->db->url);
    sql(session, "%s", statements);
    meanwhile(d);
    await_keys(d, 0, BUSY_KEYS);
    PQclear(PQexec(session->conn, "COMMIT"));
    PQfinish(session->conn);
    session->conn = NULL;
}

static void long_writer(drill *d)
{
    keep_open(d, textf("BEGIN; SELECT write('%s', %d, %d, 5)", d->topic, BUSY_KEYS, QUIET_KEYS));
}

static void held_snapshot(drill *d)
{
    keep_open(d, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM txbox.outbox");
}

/* The planner is told that every table is empty, until autovacuum finds out. */
static void stale_statistics(drill *d)
{
    as_superuser(d,
                 LIST("DELETE FROM pg_statistic USING pg_class"
                      " WHERE starelid = oid AND relnamespace = 'txbox'::regnamespace",
                      "DO $$ DECLARE target oid; BEGIN FOR target IN SELECT oid FROM pg_class"
                      " WHERE relnamespace = 'txbox'::regnamespace AND relkind IN ('r', 'i') LOOP"
                      "  BEGIN UPDATE pg_class SET reltuples = 0, relpages = 1 WHERE oid = target;"
                      "  EXCEPTION WHEN OTHERS THEN NULL; END; COMMIT; END LOOP; END $$"));
    meanwhile(d);
}

static void autovacuum_off(drill *d)
{
    as_superuser(d, LIST("ALTER SYSTEM SET autovacuum = off", "SELECT pg_reload_conf()"));
    meanwhile(d);
    await_keys(d, 0, BUSY_KEYS);
    as_superuser(d, LIST("ALTER SYSTEM RESET autovacuum", "SELECT pg_reload_conf()"));
}

static void fill(const char *path)
{
    static const char block[4096];
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    assert_true(fd >= 0);
    while (write(fd, block, sizeof block) > 0)
        continue;
    assert_int_equal(errno, ENOSPC);
    close(fd);
}

static bool a_consumer_has_logged(drill *d, const char *text)
{
    return strstr(process_log(actor_of(d, CONSUMER, 0)->process), text) != NULL ||
           strstr(process_log(actor_of(d, CONSUMER, 1)->process), text) != NULL;
}

/* The consumers meet it with a backlog, since the writers can add nothing. */
static void disk_full(drill *d)
{
    const char *ballast = textf("%s/ballast", d->disk);
    for (int i = 0; i < PAIR; i++)
        actor_stop(actor_of(d, CONSUMER, i));
    sql(d->f->db, "SELECT write('%s', 0, %d, 20)", d->topic, BUSY_KEYS);
    fill(ballast);
    for (int i = 0; i < PAIR; i++)
        actor_start(d, actor_of(d, CONSUMER, i));
    wait_until((fill(ballast), a_consumer_has_logged(d, "No space left")));
    sleep_ms(3000); /* long enough to use up every attempt, if it cost any */
    assert_int_equal(unlink(ballast), 0);
    meanwhile(d);
}

const fault database_faults[] = {
    FAULT(database_crashed, DATABASE_SERVER, USUAL),
    FAULT(database_crashed_before_flush, OPERATIONS, SLOW, ROOMY_DISK),
    FAULT(database_restarted, DATABASE_SERVER, USUAL),
    FAULT(database_frozen, DATABASE_SERVER, USUAL),
    FAULT(backends_terminated, DATABASE_STATE, OFTEN),
    FAULT(standby_promoted, OPERATIONS, SLOW, ROOMY_DISK),
    FAULT(dump_restored, OPERATIONS, SLOW, ROOMY_DISK),
    FAULT(behind_pgbouncer, OPERATIONS, USUAL),
    FAULT(long_writer, DATABASE_STATE, USUAL),
    FAULT(held_snapshot, DATABASE_STATE, USUAL),
    FAULT(stale_statistics, DATABASE_STATE, USUAL),
    FAULT(autovacuum_off, DATABASE_STATE, USUAL),
    FAULT(disk_full, OPERATIONS, SLOW, SMALL_DISK | NO_ELDERS),
    {0},
};
