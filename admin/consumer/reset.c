#include "admin/consumer/reset.h"

#include "admin/author.h"
#include "admin/consumer/reset.sql.h"
#include "admin/refusal.h"
#include "core/base/clock.h"
#include "core/store/db_json.h"
#include "core/store/row.h"
#include "core/store/trip.h"

enum { PLAN_TIMEOUT_MS = 10 * 60 * 1000 }; /* it may read the whole outbox */

txbox_code txbox_reset_plan(txbox_db *db, const txbox_reset *reset, json_t **plan, txbox_error *err)
{
    txbox_db_set_deadline(db, txbox_now_ms() + PLAN_TIMEOUT_MS);
    txbox_code rc = txbox_db_query_json(db, plan, err, sql_plan_reset, reset->change.name,
                                        reset->topic, reset->to, reset->reapplies);
    txbox_db_set_deadline(db, 0);
    return txbox_refusal_of(rc, err);
}

static txbox_code delete_claims(txbox_db *db, const char *consumer, int64_t entry, int64_t *claims,
                                txbox_error *err)
{
    PGresult *page = NULL;
    int64_t scope = 0;
    for (txbox_bytes id = txbox_bytes_of(""); id.data != NULL; id = txbox_row_bytes(page, 0, 2)) {
        PGresult *previous = page; /* owns `id` */
        txbox_code rc = txbox_trip_query(db, &page, err, sql_reset_claims, consumer, entry, scope,
                                         txbox_bytes_value(id));
        PQclear(previous);
        if (rc != TXBOX_OK)
            return txbox_error_wrap(err, "the reset is not finished, so run it again");
        *claims += txbox_row_int(page, 0, 0);
        scope = txbox_row_int(page, 0, 1);
    }
    PQclear(page);
    return TXBOX_OK;
}

txbox_code txbox_reset_run(txbox_db *db, const txbox_reset *reset, int64_t *claims,
                           txbox_error *err)
{
    *claims = 0;
    PGresult *rows = NULL;
    char *author = txbox_author();
    txbox_code rc =
        txbox_trip_query(db, &rows, err, sql_reset_consumer, reset->change.name, reset->topic,
                         reset->to, reset->reapplies, reset->overrides, author, reset->change.why);
    if (rc == TXBOX_OK)
        rc = delete_claims(db, reset->change.name, txbox_row_int(rows, 0, 0), claims, err);
    PQclear(rows);
    free(author);
    return txbox_refusal_of(rc, err);
}
