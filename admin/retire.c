#include "admin/retire.h"

#include "admin/author.h"
#include "admin/refusal.h"
#include "core/store/row.h"
#include "core/store/trip.h"

#include <stdlib.h>

txbox_code txbox_retire_check(txbox_db *db, const char *consumer, txbox_error *err)
{
    return txbox_refusal_of(
        txbox_db_query(db, NULL, err, "SELECT txbox.idle_consumer($1)", consumer), err);
}

static txbox_code forget(txbox_db *db, const char *consumer, int64_t entry, int64_t *forgotten,
                         txbox_error *err)
{
    PGresult *page = NULL;
    txbox_code rc = TXBOX_OK;
    for (txbox_bytes first = txbox_bytes_of(""); first.data != NULL;) {
        PGresult *previous = page; /* owns `first` */
        rc = txbox_trip_query(db, &page, err,
                              "SELECT claims, last_id FROM txbox.forget_consumer($1, $2, $3)",
                              consumer, entry, txbox_bytes_value(first));
        PQclear(previous);
        if (rc != TXBOX_OK)
            break;
        *forgotten += txbox_row_int(page, 0, 0);
        first = txbox_row_bytes(page, 0, 1);
    }
    PQclear(page);
    return rc;
}

txbox_code txbox_retire(txbox_db *db, const txbox_retirement *retirement, int64_t *forgotten,
                        txbox_error *err)
{
    *forgotten = 0;
    PGresult *rows = NULL;
    char *author = txbox_author();
    txbox_code rc = txbox_trip_query(db, &rows, err, "SELECT txbox.retire_consumer($1, $2, $3)",
                                     retirement->consumer, author, retirement->why);
    if (rc == TXBOX_OK && retirement->forgets)
        rc = forget(db, retirement->consumer, txbox_row_int(rows, 0, 0), forgotten, err);
    PQclear(rows);
    free(author);
    return txbox_refusal_of(rc, err);
}
