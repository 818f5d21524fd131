#include "admin/trace.h"

#include "core/base/clock.h"
#include "core/base/text.h"
#include "core/store/db_json.h"

/* It reads the whole outbox. */
enum { TRACE_TIMEOUT_MS = 10 * 60 * 1000 };

txbox_code txbox_trace(txbox_db *db, const char *id, json_t **steps, txbox_error *err)
{
    *steps = NULL;
    if (!txbox_text_is_valid(txbox_bytes_of(id)))
        return txbox_error_set(err, TXBOX_INVALID, "the id is not UTF-8");
    txbox_db_set_deadline(db, txbox_now_ms() + TRACE_TIMEOUT_MS);
    txbox_code rc =
        txbox_db_query_json(db, steps, err, "SELECT json_agg(step) FROM txbox.trace($1) step", id);
    txbox_db_set_deadline(db, 0);
    if (rc == TXBOX_OK && json_array_size(*steps) == 0)
        return txbox_error_set(err, TXBOX_NOT_FOUND,
                               "nothing is known of that id: it was never committed, or was sent "
                               "longer ago than relay.keep and no consumer here remembers it");
    return rc;
}
