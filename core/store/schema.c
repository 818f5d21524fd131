#include "core/store/schema.h"

#include "core/base/clock.h"
#include "core/base/memory.h"
#include "core/store/row.h"
#include "core/store/schema.sql.h"

enum { MIGRATION_TIMEOUT_MS = 60 * 60 * 1000 };

typedef struct {
    int version;
    const char *name;
    const char *sql;
} migration;

static const migration migrations[] = {
#include "schema/migrations.h"
};

static const struct {
    const char *topic;
    const char *sql;
} code_files[] = {
#include "schema/code.h"
};

int txbox_schema_version(void)
{
    return migrations[TXBOX_LENGTH(migrations) - 1].version;
}

static txbox_code read_version(txbox_db *db, int *version, txbox_error *err)
{
    PGresult *rows = NULL;
    txbox_code rc = txbox_db_query(db, &rows, err, sql_schema_exists);
    bool exists = rc == TXBOX_OK && txbox_row_bool(rows, 0, 0);
    PQclear(rows);
    *version = 0;
    if (!exists)
        return rc;

    if (txbox_db_query(db, &rows, err, sql_schema_version, txbox_schema_version()) != TXBOX_OK) {
        if (strcmp(err->sqlstate, "42501") == 0)
            txbox_error_set(err, TXBOX_SCHEMA,
                            "this role may not use the txbox schema; as the schema's owner, run: "
                            "txbox grant --help");
        return err->code;
    }
    *version = (int)txbox_row_int(rows, 0, 0);
    if (txbox_row_bool(rows, 0, 1))
        rc = txbox_error_set(err, TXBOX_SCHEMA,
                             "the txbox schema is at version %d, too new for this program, which "
                             "knows version %d; upgrade the program",
                             *version, txbox_schema_version());
    PQclear(rows);
    return rc;
}

static txbox_code check(txbox_db *db, txbox_error *err)
{
    int version;
    if (read_version(db, &version, err) != TXBOX_OK)
        return err->code;
    if (version == 0)
        return txbox_error_set(err, TXBOX_SCHEMA,
                               "this database has no txbox schema; run: txbox migrate");
    if (version < txbox_schema_version())
        return txbox_error_set(err, TXBOX_SCHEMA,
                               "the txbox schema is at version %d, and this program needs %d; "
                               "run: txbox migrate",
                               version, txbox_schema_version());
    return TXBOX_OK;
}

txbox_code txbox_schema_connect(txbox_db *db, txbox_error *err)
{
    if (txbox_db_conn(db) != NULL)
        return TXBOX_OK;
    txbox_code rc = txbox_db_connect(db, err);
    if (rc == TXBOX_OK)
        rc = check(db, err);
    if (rc != TXBOX_OK)
        txbox_db_disconnect(db);
    return rc;
}

static void print_migration(const migration *step, txbox_buffer *out)
{
    txbox_buffer_printf(out,
                        "%s\nINSERT INTO txbox.migration (version, name) VALUES (%d, '%s') "
                        "ON CONFLICT DO NOTHING;\n\n",
                        step->sql, step->version, step->name);
}

void txbox_schema_print(int after, txbox_buffer *out)
{
    for (size_t i = 0; i < TXBOX_LENGTH(migrations); i++) {
        if (migrations[i].version > after)
            print_migration(&migrations[i], out);
    }
    for (size_t i = 0; after < txbox_schema_version() && i < TXBOX_LENGTH(code_files); i++)
        txbox_buffer_printf(out, "%s\n", code_files[i].sql);
}

static txbox_code apply(txbox_db *db, const migration *step, txbox_error *err)
{
    txbox_buffer sql = {0};
    print_migration(step, &sql);
    txbox_code rc = txbox_db_script(db, sql.data, err);
    txbox_buffer_free(&sql);
    return rc == TXBOX_OK ? rc
                          : txbox_error_wrap(err, "migration %d, %s", step->version, step->name);
}

txbox_code txbox_schema_migrate(txbox_db *db, int *found, txbox_error *err)
{
    if (txbox_db_connect(db, err) != TXBOX_OK)
        return err->code;
    txbox_db_set_deadline(db, txbox_now_ms() + MIGRATION_TIMEOUT_MS);

    /* Under a stricter isolation level, the host that waited would not see the other's work. */
    txbox_db_queue(db, "BEGIN ISOLATION LEVEL READ COMMITTED");
    txbox_code rc = txbox_db_query(db, NULL, err, sql_lock_schema);
    if (rc == TXBOX_OK)
        rc = read_version(db, found, err);
    for (size_t i = 0; rc == TXBOX_OK && i < TXBOX_LENGTH(migrations); i++) {
        if (migrations[i].version > *found)
            rc = apply(db, &migrations[i], err);
    }
    for (size_t i = 0; *found < txbox_schema_version() && i < TXBOX_LENGTH(code_files); i++) {
        if (rc == TXBOX_OK && txbox_db_script(db, code_files[i].sql, err) != TXBOX_OK)
            rc = txbox_error_wrap(err, "schema/code/%s.sql", code_files[i].topic);
    }
    if (rc == TXBOX_OK)
        rc = txbox_db_commit(db, err);
    txbox_db_rollback(db);
    txbox_db_set_deadline(db, 0);
    return rc;
}
