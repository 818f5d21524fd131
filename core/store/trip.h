/* A READ COMMITTED transaction in one round trip, whatever the database's default isolation.
 * COMMIT travels with the statements, so no lock waits on this process. */
#pragma once

#include "core/store/db.h"

/* Queue the statements after this, and then call txbox_trip_send(). */
void txbox_trip_begin(txbox_db *db);
void txbox_trip_send(txbox_db *db);

/* Waits for the commit. `rows` are those of the last query; it may be NULL. */
txbox_code txbox_trip_finish(txbox_db *db, PGresult **rows, txbox_error *err);

/* All of that, for one statement. */
#define txbox_trip_query(db, rows, err, ...) \
    txbox_trip_query_values(db, rows, err, TXBOX_STATEMENT(__VA_ARGS__))
txbox_code txbox_trip_query_values(txbox_db *db, PGresult **rows, txbox_error *err, const char *sql,
                                   const txbox_value *values, size_t count);

/* Waits up to `wait_ms` for the answer to a trip of one statement. True once txbox_trip_finish()
 * has no more to wait for than the commit, or has an error to report. */
bool txbox_trip_has_answer(txbox_db *db, int wait_ms);
