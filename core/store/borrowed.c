#include "core/store/borrowed.h"

#include "core/base/memory.h"
#include "core/store/db.h"
#include "core/store/params.h"

enum { BINARY_ROWS = 1 };

static txbox_code explain(const PGconn *conn, const PGresult *result, txbox_error *err)
{
    txbox_db_explain(conn, result, err);
    if (strcmp(err->sqlstate, "3F000") == 0 || strcmp(err->sqlstate, "42883") == 0)
        return txbox_error_set(err, TXBOX_SCHEMA,
                               "the txbox schema is missing or too old; run: txbox migrate");
    return err->code;
}

txbox_code txbox_borrowed_query_values(PGconn *conn, PGresult **rows, txbox_error *err,
                                       const char *sql, const txbox_value *values, size_t count)
{
    /* libpq would throw away the results that the application has yet to read. */
    if (PQtransactionStatus(conn) == PQTRANS_ACTIVE || PQpipelineStatus(conn) != PQ_PIPELINE_OFF)
        return txbox_error_set(err, TXBOX_INVALID,
                               "the connection is in pipeline mode, or has results to be read");
    txbox_params params;
    txbox_params_fill(&params, values, count);
    PGresult *result = PQexecParams(conn, sql, params.count, params.types, params.values,
                                    params.sizes, params.formats, BINARY_ROWS);
    txbox_code rc =
        PQresultStatus(result) == PGRES_TUPLES_OK ? TXBOX_OK : explain(conn, result, err);
    if (rc == TXBOX_OK && rows != NULL)
        *rows = result;
    else
        PQclear(result);
    return rc;
}

txbox_code txbox_borrowed_need_transaction(const PGconn *conn, txbox_error *err)
{
    if (PQtransactionStatus(conn) == PQTRANS_IDLE)
        return txbox_error_set(err, TXBOX_INVALID,
                               "no transaction is open; run BEGIN first, so that this commits "
                               "together with your writes");
    return TXBOX_OK;
}

txbox_value txbox_as_bytea(txbox_value value, size_t limit)
{
    if (value.kind == 0 || value.kind == TXBOX_VALUE_NULL)
        return txbox_bytea(NULL, 0);
    switch (value.kind) {
    case TXBOX_VALUE_TEXT:
        return txbox_bytea(value.data, strnlen(value.data, limit + 1));
    case TXBOX_VALUE_BYTEA:
        return txbox_bytea(value.data, MIN(value.size, limit + 1));
    default:
        return value;
    }
}
