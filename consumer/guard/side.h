/* Statements that commit by themselves, whatever becomes of the handler's transaction. */
#pragma once

#include "core/store/db.h"

/* Like txbox_db_query(), but at READ COMMITTED whatever the database's default. It is one round
 * trip, so a process that freezes holds no lock. */
#define txbox_side_query(db, rows, err, ...) \
    txbox_side_query_values(db, rows, err, TXBOX_STATEMENT(__VA_ARGS__))
txbox_code txbox_side_query_values(txbox_db *db, PGresult **rows, txbox_error *err, const char *sql,
                                   const txbox_value *values, size_t count);
