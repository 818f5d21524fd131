/* Running a statement on an application's own connection, which stays as it was found. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/error.h"

#include <libpq-fe.h>

/* Like txbox_db_query(), but it waits as long as the connection's own settings allow. */
#define txbox_borrowed_query(conn, rows, err, ...) \
    txbox_borrowed_query_values(conn, rows, err, TXBOX_STATEMENT(__VA_ARGS__))
txbox_code txbox_borrowed_query_values(PGconn *conn, PGresult **rows, txbox_error *err,
                                       const char *sql, const txbox_value *values, size_t count);

/* libpq commits each statement by itself unless told otherwise. A forgotten BEGIN would show only
 * after a crash, as half of the work. */
txbox_code txbox_borrowed_need_transaction(const PGconn *conn, txbox_error *err);

/* An application's text or bytes, for a bytea parameter that the server refuses past `limit`.
 * More than that is cut to one byte too many: libpq would wrap a huge size around. */
txbox_value txbox_as_bytea(txbox_value value, size_t limit);
