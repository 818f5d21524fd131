#include "relay/intake.h"

#include "core/base/memory.h"
#include "core/store/params.h"
#include "core/store/row.h"
#include "core/store/trip.h"

enum { WINDOW_BYTES = 12 * 1024 * 1024 };

/* Under a rate limit the window holds only this much work, since whatever else is due has to wait
 * for it to empty. */
static const double LIMITED_WINDOW_S = 0.2;

size_t txbox_intake_room(const txbox_term *term)
{
    size_t capacity = TXBOX_WINDOW_ENTRIES, count = txbox_window_count(term->window);
    if (term->settings->relay_rate > 0)
        capacity = (size_t)MIN(1 + term->settings->relay_rate * LIMITED_WINDOW_S, (double)capacity);
    /* Waiting for a fair amount of room keeps pages large. */
    if (txbox_window_bytes(term->window) >= WINDOW_BYTES || count > capacity - (capacity + 7) / 8)
        return 0;
    return capacity - count;
}

static txbox_code find_held(txbox_term *term, txbox_entry *entries, size_t count, txbox_error *err)
{
    txbox_array hashes = {0};
    bool has_any = false;
    for (size_t i = 0; i < count; i++) {
        bool is_own_line = entries[i].parked_number != 0 && !entries[i].was_scheduled;
        int64_t hash = is_own_line ? 0 : entries[i].key_hash;
        txbox_array_add_bigint(&hashes, hash);
        has_any |= hash != 0;
    }
    PGresult *rows = NULL;
    txbox_code rc = TXBOX_OK;
    if (has_any)
        rc = txbox_trip_query(term->db, &rows, err, "SELECT txbox.held_among($1, $2::bigint[])",
                              term->route_id, txbox_array_value(&hashes));
    for (int row = 0; row < PQntuples(rows); row++)
        entries[txbox_row_int(rows, row, 0) - 1].is_held = true;
    PQclear(rows);
    txbox_array_free(&hashes);
    return rc;
}

txbox_code txbox_intake_admit(txbox_term *term, txbox_entry *entries, size_t count,
                              txbox_error *err)
{
    txbox_code rc = term->holds_keys ? find_held(term, entries, count, err) : TXBOX_OK;
    for (size_t i = 0; i < count; i++) {
        if (rc == TXBOX_OK)
            txbox_window_add(term->window, &entries[i]);
        else
            free(entries[i].message);
    }
    return rc;
}
