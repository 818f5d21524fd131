#include "support/database.h"

#include <inttypes.h>

#include "support/lifetime.h"
#include "support/process.h"
#include "support/url.h"

/* Declares `name` as the text that a function's format and arguments spell. */
#define FORMATTED(name, format)                         \
    va_list arguments;                                  \
    va_start(arguments, format);                        \
    const char *const name = vtextf(format, arguments); \
    va_end(arguments)

const char *shared_postgres_url(void)
{
    return url_from_environment("TXBOX_TEST_POSTGRES_URL");
}

static void ignore_notice(void *unused, const char *notice)
{
    (void)unused;
    (void)notice;
}

static void disconnect(void *db)
{
    PQfinish(((test_db *)db)->conn);
}

test_db *db_connect(const char *url)
{
    test_db *db = test_memory(sizeof *db);
    db->url = url;
    db->conn = PQconnectdb(url);
    defer(disconnect, db);
    if (PQstatus(db->conn) != CONNECTION_OK)
        fail_test("cannot connect to PostgreSQL: %s", PQerrorMessage(db->conn));
    db->name = textf("%s", PQdb(db->conn));
    PQsetNoticeProcessor(db->conn, ignore_notice, NULL);
    return db;
}

void db_copy(const test_db *from, const test_db *to, const char *options)
{
    const char *script =
        "set -o pipefail; pg_dump --no-owner $3 \"$1\" | psql -Xq -v ON_ERROR_STOP=1 \"$2\"";
    output_of(process_run(LIST("/bin/bash", "-c", script, "copy", from->url, to->url, options),
                          NULL, NULL));
}

test_db *db_as_superuser(const test_db *db)
{
    assert_non_null(db->superuser_url);
    return db_connect(db->superuser_url);
}

static void drop_database(void *name)
{
    sql(db_connect(shared_postgres_url()), "DROP DATABASE %s WITH (FORCE)", (char *)name);
}

static void drop_roles(void *name)
{
    test_db *server = db_connect(shared_postgres_url());
    sql(server, "DROP ROLE %s",
        sql_text(server,
                 "SELECT string_agg(rolname, ',') FROM pg_roles WHERE starts_with(rolname, '%s')",
                 (char *)name));
}

static void hang_up(test_db *db)
{
    PQfinish(db->conn);
    db->conn = NULL;
}

static test_db *copy_database(const char *server_url, const char *template)
{
    const char *name = unique_name("test");
    test_db *server = db_connect(server_url);
    sql(server, "CREATE ROLE %s LOGIN", name);
    sql(server, "CREATE DATABASE %s OWNER %s TEMPLATE %s", name, name, template);
    hang_up(server);

    const char *superuser_url = url_with_path(server_url, name);
    test_db *db = db_connect(url_with_user(superuser_url, name));
    db->superuser_url = superuser_url;
    return db;
}

static test_db *drop_at_the_end(test_db *db)
{
    defer(drop_roles, (void *)db->name);
    defer(drop_database, (void *)db->name);
    return db;
}

test_db *db_create(const char *server_url)
{
    test_db *db = copy_database(server_url, "template1");
    /* A private server may be down by the end, and goes with all its data anyway. */
    return url_is_in("TXBOX_TEST_POSTGRES_URL", server_url) ? drop_at_the_end(db) : db;
}

/* The name is given last, so that a test that is killed leaves no half-made template. */
static void make_template(test_db *server, const char *name)
{
    test_db *db = db_migrate(copy_database(server->url, "template1"));
    hang_up(db);
    /* REASSIGN OWNED would give away the template too, if it stayed with the schema's owner. */
    sql(server,
        "ALTER DATABASE %s OWNER TO CURRENT_USER; ALTER DATABASE %s ALLOW_CONNECTIONS false;"
        "ALTER DATABASE %s RENAME TO %s; ALTER ROLE %s RENAME TO %s",
        db->name, db->name, db->name, name, db->name, name);
}

/* Names a migrated database, and the role that owns what is in it. The name follows from the
 * schema's text, as the server outlives a change to that. */
static const char *migrated_template(void)
{
    static char known[64];
    if (*known != '\0')
        return known;
    const char *digest = output_of(process_run(
        LIST("bash", "-o", "pipefail", "-c", "\"$0\" migrate --print | sha256sum", TXBOX_PROGRAM),
        NULL, NULL));
    const char *name = textf("migrated_%.16s", digest);
    test_db *server = db_connect(shared_postgres_url());
    sql(server, "SELECT pg_advisory_lock(hashtext('%s'))", name);
    if (!sql_bool(server, "SELECT EXISTS (SELECT FROM pg_database WHERE datname = '%s')", name))
        make_template(server, name);
    hang_up(server);
    snprintf(known, sizeof known, "%s", name);
    return known;
}

test_db *db_create_migrated(void)
{
    const char *template = migrated_template();
    test_db *db = drop_at_the_end(copy_database(shared_postgres_url(), template));
    test_db *superuser = db_as_superuser(db);
    sql(superuser, "REASSIGN OWNED BY %s TO %s", template, db->name);
    hang_up(superuser);
    return db;
}

test_db *db_create_encoded(const test_db *db, const char *encoding)
{
    const char *name = unique_name("encoded");
    sql(db_as_superuser(db),
        "CREATE DATABASE %s OWNER %s TEMPLATE template0 ENCODING '%s' LOCALE 'C'", name, db->name,
        encoding);
    defer(drop_database, (void *)name);
    return db_connect(url_with_path(db->url, name));
}

test_db *db_migrate(test_db *db)
{
    output_of(process_run(LIST(TXBOX_PROGRAM, "migrate"),
                          LIST(textf("TXBOX_DATABASE_URL=%s", db->url)), NULL));
    return db;
}

const char *db_new_role(const test_db *db)
{
    const char *role = unique_name(db->name);
    sql(db_as_superuser(db), "CREATE ROLE %s LOGIN", role);
    return role;
}

static PGresult *execute(test_db *db, const char *statement)
{
    if (PQtransactionStatus(db->conn) == PQTRANS_IDLE) {
        /* A server that has gone left a last message, and then the end of the stream. */
        PQconsumeInput(db->conn);
        PQconsumeInput(db->conn);
    }
    if (PQstatus(db->conn) != CONNECTION_OK)
        PQreset(db->conn);
    return PQexec(db->conn, statement);
}

static bool succeeded(const PGresult *result)
{
    return PQresultStatus(result) == PGRES_COMMAND_OK || PQresultStatus(result) == PGRES_TUPLES_OK;
}

static const char *value_of(test_db *db, const char *statement)
{
    PGresult *result = execute(db, statement);
    bool ok = succeeded(result);
    const char *value = NULL;
    if (ok && PQntuples(result) > 0 && PQnfields(result) > 0 && !PQgetisnull(result, 0, 0))
        value = textf("%s", PQgetvalue(result, 0, 0));
    PQclear(result);
    if (!ok)
        fail_test("%.2000s\n%s", statement, PQerrorMessage(db->conn));
    return value;
}

void sql(test_db *db, const char *format, ...)
{
    FORMATTED(statement, format);
    value_of(db, statement);
}

const char *sql_text(test_db *db, const char *format, ...)
{
    FORMATTED(statement, format);
    return value_of(db, statement);
}

int64_t sql_int(test_db *db, const char *format, ...)
{
    FORMATTED(statement, format);
    const char *value = value_of(db, statement);
    char *end = NULL;
    int64_t number = value != NULL ? strtoll(value, &end, 10) : 0;
    if (end == value || *end != '\0')
        fail_test("%s\ngave %s, not an integer", statement, value != NULL ? value : "nothing");
    return number;
}

bool sql_bool(test_db *db, const char *format, ...)
{
    FORMATTED(statement, format);
    const char *value = value_of(db, statement);
    if (value == NULL || (strcmp(value, "t") != 0 && strcmp(value, "f") != 0))
        fail_test("%s\ngave %s, not a boolean", statement, value != NULL ? value : "nothing");
    return *value == 't';
}

const char *sql_error(test_db *db, const char *format, ...)
{
    FORMATTED(statement, format);
    PGresult *result = execute(db, statement);
    bool ok = succeeded(result);
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *error = textf("%s %s", state != NULL ? state : "", PQerrorMessage(db->conn));
    PQclear(result);
    if (ok)
        fail_test("%.2000s\nshould have failed", statement);
    return error;
}

void wait_for_text(test_db *db, const char *expected, const char *format, ...)
{
    FORMATTED(query, format);
    for (test_wait wait = wait_begin(WAIT_LIMIT_S);;) {
        const char *value = value_of(db, query);
        if (value != NULL && strcmp(value, expected) == 0)
            return;
        if (!wait_goes_on(&wait))
            fail_test("%s\nstill gives %s, not %s", query, value ? value : "nothing", expected);
    }
}

void wait_for_int(test_db *db, int64_t expected, const char *format, ...)
{
    FORMATTED(query, format);
    wait_for_text(db, textf("%" PRId64, expected), "%s", query);
}
