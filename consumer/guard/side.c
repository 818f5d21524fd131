#include "consumer/guard/side.h"

txbox_code txbox_side_query_values(txbox_db *db, PGresult **rows, txbox_error *err, const char *sql,
                                   const txbox_value *values, size_t count)
{
    txbox_db_queue(db, "BEGIN ISOLATION LEVEL READ COMMITTED");
    txbox_db_queue_values(db, sql, values, count);
    txbox_db_queue(db, "COMMIT");
    txbox_db_send(db);

    PGresult *answer = NULL;
    txbox_code rc = TXBOX_OK;
    for (int i = 0; i < 2 && rc == TXBOX_OK; i++) {
        PQclear(answer);
        answer = NULL;
        rc = txbox_db_receive(db, &answer, err);
    }
    txbox_error later;
    if (rc == TXBOX_OK)
        rc = txbox_db_finish(db, NULL, err);
    else if (!txbox_is_outage(rc))
        txbox_db_finish(db, NULL, &later);

    if (rc != TXBOX_OK)
        txbox_db_rollback(db);
    if (rc == TXBOX_OK && rows != NULL)
        *rows = answer;
    else
        PQclear(answer);
    return rc;
}
