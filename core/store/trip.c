#include "core/store/trip.h"

#include <poll.h>

void txbox_trip_begin(txbox_db *db)
{
    txbox_db_queue(db, "BEGIN ISOLATION LEVEL READ COMMITTED");
}

void txbox_trip_send(txbox_db *db)
{
    txbox_db_queue(db, "COMMIT");
    txbox_db_send(db);
}

txbox_code txbox_trip_finish(txbox_db *db, PGresult **rows, txbox_error *err)
{
    PGresult *kept = NULL, *result;
    txbox_code rc = TXBOX_OK, step;
    do {
        step = txbox_db_receive(db, &result, err);
        if (step != TXBOX_OK)
            rc = step;
        bool is_kept = rows != NULL && PQresultStatus(result) == PGRES_TUPLES_OK;
        PQclear(is_kept ? kept : result);
        if (is_kept)
            kept = result;
    } while (result != NULL || step == TXBOX_DATABASE);

    if (rc != TXBOX_OK) {
        PQclear(kept);
        kept = NULL;
        txbox_db_rollback(db);
    }
    if (rows != NULL)
        *rows = kept;
    return rc;
}

txbox_code txbox_trip_query_values(txbox_db *db, PGresult **rows, txbox_error *err, const char *sql,
                                   const txbox_value *values, size_t count)
{
    txbox_trip_begin(db);
    txbox_db_queue_values(db, sql, values, count);
    txbox_trip_send(db);
    return txbox_trip_finish(db, rows, err);
}

/* The server holds back its answer to BEGIN until the statement has rows, or has ended. */
bool txbox_trip_has_answer(txbox_db *db, int wait_ms)
{
    PGconn *conn = txbox_db_conn(db);
    int unsent = conn != NULL ? PQflush(conn) : -1;
    if (unsent < 0)
        return true;
    struct pollfd socket = {PQsocket(conn), unsent ? POLLIN | POLLOUT : POLLIN, 0};
    if (poll(&socket, 1, wait_ms) <= 0)
        return false;
    return !PQconsumeInput(conn) || !PQisBusy(conn);
}
