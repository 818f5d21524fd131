/* Throwaway databases, and SQL in one line. */
#ifndef SUPPORT_DATABASE_H
#define SUPPORT_DATABASE_H

#include <libpq-fe.h>

#include "support/check.h"

/* One connection. It connects again by itself if the server went away between two statements. */
typedef struct {
    const char *name; /* of the database, and of the role that owns it */
    const char *url;
    const char *superuser_url; /* of the same database */
    PGconn *conn;
} test_db;

const char *shared_postgres_url(void);

/* An empty database whose owner is no superuser, on the shared server or a private one. */
test_db *db_create(const char *server_url);
/* A migrated one on the shared server. It is a copy, which is quicker than `txbox migrate`. */
test_db *db_create_migrated(void);
/* Another on the shared server, with the owner of `db`. */
test_db *db_create_encoded(const test_db *db, const char *encoding);
/* Runs `txbox migrate`, and returns `db`. */
test_db *db_migrate(test_db *db);

/* Restores a dump of one into the other. `options` are pg_dump's. */
void db_copy(const test_db *from, const test_db *to, const char *options);

/* More connections. `db_connect(db->url)` gives a second session. */
test_db *db_connect(const char *url);
test_db *db_as_superuser(const test_db *db);

/* A role that can log in and has no other rights. See url_with_user. */
const char *db_new_role(const test_db *db);

/* Each takes a printf format, which may hold several statements. A value is the first column of
 * the last statement's first row. */
void sql(test_db *db, const char *format, ...) PRINTF_LIKE(2);
int64_t sql_int(test_db *db, const char *format, ...) PRINTF_LIKE(2);
bool sql_bool(test_db *db, const char *format, ...) PRINTF_LIKE(2);
/* NULL for SQL's NULL, and for no row. */
const char *sql_text(test_db *db, const char *format, ...) PRINTF_LIKE(2);
/* The statement must fail. Returns "SQLSTATE message", with any detail and hint. */
const char *sql_error(test_db *db, const char *format, ...) PRINTF_LIKE(2);

/* Repeat the query until it gives the expected value. */
void wait_for_int(test_db *db, int64_t expected, const char *format, ...) PRINTF_LIKE(3);
void wait_for_text(test_db *db, const char *expected, const char *format, ...) PRINTF_LIKE(3);

#endif
