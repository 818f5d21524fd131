#include "admin/gap/gap.h"

#include "admin/author.h"
#include "admin/gap/gap.sql.h"
#include "admin/refusal.h"
#include "core/store/db_json.h"
#include "core/store/row.h"
#include "core/store/trip.h"

txbox_code txbox_gaps_list(txbox_db *db, txbox_gap_filter filter, json_t **listing,
                           txbox_error *err)
{
    if (filter.consumer != NULL)
        txbox_db_queue(db, "SELECT txbox.known_owner('consumer', $1)", filter.consumer);
    return txbox_refusal_of(
        txbox_db_query_json(db, listing, err, sql_list_gaps, filter.consumer, filter.topic), err);
}

txbox_code txbox_gaps_accept(txbox_db *db, txbox_gap_filter filter, const char *why,
                             int64_t *streams, txbox_error *err)
{
    PGresult *rows = NULL;
    char *author = txbox_author();
    txbox_code rc = txbox_trip_query(
        db, &rows, err, "SELECT txbox.accept_gaps(txbox.known_owner('consumer', $1), $2, $3, $4)",
        filter.consumer, filter.topic, author, why);
    *streams = rc == TXBOX_OK ? txbox_row_int(rows, 0, 0) : 0;
    PQclear(rows);
    free(author);
    return txbox_refusal_of(rc, err);
}
