/* A bounded set of PostgreSQL connections, opened as they are needed. Thread-safe.
 *
 * txbox's own short statements may take any connection. Named borrowers together hold at most all
 * but one, so those statements never wait on them. A borrower that holds a connection leaves one
 * for each that holds none, up to half of that share. Otherwise it is first come, first served.
 */
#pragma once

#include "core/store/pipeline.h"

typedef struct txbox_pool txbox_pool;

/* For one thread, from borrowing to returning. If it is lost, return it and borrow again: only the
 * pool connects it. */
typedef struct txbox_connection {
    txbox_db *db;
    txbox_pipeline *pipeline;
    bool is_utf8, is_superuser;
    int64_t statement_timeout_ms; /* the role's own; 0 if none */

    /* The rest is the pool's. */
    struct txbox_borrower *borrower;
    bool is_open;
    int64_t generation, idle_since_ms;
    struct txbox_connection *prev, *next;
} txbox_connection;

/* One for each handler, shared by its threads. Starts as {0}, and is guarded by the pool's lock. */
typedef struct txbox_borrower {
    size_t held;
    struct txbox_pool_waiter *waiters;
    struct txbox_borrower *prev, *next; /* among those with waiters */
} txbox_borrower;

/* `size` is at least 2. `borrower_count` is how many named borrowers a connection is kept for.
 * `purpose` shows in pg_stat_activity. */
txbox_pool *txbox_pool_new(const txbox_settings *settings, const char *purpose, size_t size,
                           size_t borrower_count);
/* Once all are returned. */
void txbox_pool_free(txbox_pool *pool);

/* Gives a connection whose schema has been checked, or else NULL. `who` is NULL for txbox's own
 * short statements, which wait up to `database.timeout`. Others wait as long as it takes. */
txbox_code txbox_pool_borrow(txbox_pool *pool, txbox_borrower *who, txbox_connection **connection,
                             txbox_error *err);

/* Accepts NULL. Clears the deadline, and closes one with a transaction or a statement pending. */
void txbox_pool_return(txbox_pool *pool, txbox_connection *connection);

/* One of txbox's own statements, on any connection: as txbox_trip_query(). */
#define txbox_pool_query(pool, rows, err, ...) \
    txbox_pool_query_values(pool, rows, err, TXBOX_STATEMENT(__VA_ARGS__))
txbox_code txbox_pool_query_values(txbox_pool *pool, PGresult **rows, txbox_error *err,
                                   const char *sql, const txbox_value *values, size_t count);

/* Closes the idle connections now, and the others when they are returned. Acts at most once a
 * second. */
void txbox_pool_renew(txbox_pool *pool);
