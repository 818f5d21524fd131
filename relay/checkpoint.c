#include "relay/checkpoint.h"

#include "core/base/log.h"
#include "core/base/memory.h"
#include "core/base/metrics.h"
#include "core/store/parking.h"
#include "core/store/trip.h"
#include "relay/streams.h"

enum {
    CHECKPOINT_BYTES = 4 * 1024 * 1024,
    /* A probe of its topic wakes a blocked message long before this. */
    BLOCKED_DELAY_MS = 60 * 60 * 1000,
    /* No probe finds one that was imported, and so has no sequence number. */
    IMPORTED_BLOCKED_DELAY_MS = 5000,
};

typedef struct {
    txbox_parking_batch to_park;
    txbox_array to_unpark;
    size_t parked, dead;
} changes;

static void advance_watermark(txbox_term *term, size_t count)
{
    const txbox_entry *last = count > 0 ? txbox_window_at(term->window, count - 1) : NULL;
    txbox_watermark_advance(&term->watermark, txbox_window_passed(term->window) + count,
                            last != NULL && last->parked_number == 0 ? last->seq : 0);
}

size_t txbox_checkpoint_pass_stored(txbox_term *term)
{
    size_t settled = txbox_window_settled(term->window), count = 0;
    for (; count < settled; count++) {
        const txbox_entry *entry = txbox_window_at(term->window, count);
        if (entry->state != TXBOX_ENTRY_STORED || entry->parked_number != 0)
            break;
    }
    advance_watermark(term, count);
    txbox_window_pass(term->window, count);
    return settled - count;
}

static txbox_setback setback_of(const txbox_entry *entry)
{
    txbox_setback setback = {
        .attempts = entry->attempts, .reason = entry->reason, .error = entry->error};
    if (entry->state == TXBOX_ENTRY_REFUSED) {
        setback.state = TXBOX_PARKED_DEAD;
        setback.attempts++;
    } else if (entry->state == TXBOX_ENTRY_BLOCKED) {
        setback.state = TXBOX_PARKED_BLOCKED;
        setback.delay_ms = entry->seq != 0 ? BLOCKED_DELAY_MS : IMPORTED_BLOCKED_DELAY_MS;
    } else if (entry->state == TXBOX_ENTRY_SCHEDULED) {
        setback.state = TXBOX_PARKED_SCHEDULED;
        setback.due_at_us = entry->deliver_at_us;
    }
    return setback;
}

static void plan(txbox_term *term, const txbox_entry *entry, changes *planned)
{
    bool is_parked = entry->parked_number != 0, is_stored = entry->state == TXBOX_ENTRY_STORED;
    if (is_parked && (is_stored || entry->was_scheduled))
        txbox_array_add_bigint(&planned->to_unpark, entry->parked_number);
    if (is_parked)
        term->unpark_debt -= term->unpark_debt > 0;
    else if (entry->state == TXBOX_ENTRY_WAITING)
        term->unpark_debt += 2;
    if (is_stored)
        return;

    /* A scheduled row is parked anew, which is how it joins its key's queue. */
    txbox_setback setback = setback_of(entry);
    if (!is_parked || entry->was_scheduled)
        txbox_parking_add(&planned->to_park, entry->message, entry->seq, &setback);
    else if (entry->state != TXBOX_ENTRY_WAITING)
        txbox_parking_queue_repark(term->db, term->route_id, entry->parked_number, &setback);
    planned->dead += entry->state == TXBOX_ENTRY_REFUSED;
    planned->parked += entry->state != TXBOX_ENTRY_REFUSED && !is_parked;
}

static size_t plan_front(txbox_term *term, changes *planned)
{
    size_t settled = txbox_window_settled(term->window), count = 0, writes = 0, bytes = 0;
    while (count < settled && writes < TXBOX_CHECKPOINT_ENTRIES && bytes < CHECKPOINT_BYTES) {
        const txbox_entry *entry = txbox_window_at(term->window, count++);
        plan(term, entry, planned);
        if (entry->message != NULL) {
            writes++;
            bytes += txbox_message_size(entry->message);
        }
    }
    return count;
}

static void queue_changes(txbox_term *term, changes *planned)
{
    if (planned->to_unpark.count > 0) {
        txbox_db_queue(term->db, "SELECT txbox.wake_after($1, $2::bigint[])", term->route_id,
                       txbox_array_value(&planned->to_unpark));
        txbox_parking_queue_unpark(term->db, term->route_id, &planned->to_unpark);
    }
    txbox_array_free(&planned->to_unpark);
    if (planned->to_park.count > 0) {
        txbox_parking_queue_park(term->db, term->route_id, &planned->to_park);
        term->holds_keys = true;
    }
    if (term->watermark.has_moved) {
        const txbox_position *reached = &term->watermark.reached;
        txbox_db_queue(term->db, "SELECT txbox.save_position($1, $2, $3, $4, $5)", term->route_id,
                       reached->prev, reached->cur, reached->last, term->high_seq);
    }
}

static void announce(txbox_term *term, size_t count, const changes *made)
{
    if (made->parked + made->dead == 0)
        return;
    txbox_series_add(
        txbox_series_of(txbox_process_metrics(), relay_messages_total, term->route_name, "parked"),
        (double)made->parked);
    txbox_series_add(
        txbox_series_of(txbox_process_metrics(), relay_messages_total, term->route_name, "dead"),
        (double)made->dead);
    for (size_t i = 0; i < count; i++) {
        const txbox_entry *entry = txbox_window_at(term->window, i);
        txbox_log_context about = {.route = term->route_name, .message = entry->message};
        if (entry->state == TXBOX_ENTRY_REFUSED)
            txbox_log(TXBOX_LOG_ERROR, "message.dead", &about, "the broker refused it (%s): %s",
                      entry->reason, entry->error);
        else if (entry->state == TXBOX_ENTRY_BLOCKED && entry->parked_number == 0)
            txbox_log(TXBOX_LOG_WARN, "message.blocked", &about, "parked until it can go (%s): %s",
                      entry->reason, entry->error);
    }
}

txbox_code txbox_checkpoint_write(txbox_term *term, txbox_error *err)
{
    changes planned = {0};
    txbox_trip_begin(term->db);
    txbox_db_queue(term->db, "SELECT txbox.fence($1, $2)", term->route_id, term->token);
    size_t count = plan_front(term, &planned);
    advance_watermark(term, count);
    /* If a crash undoes only progress, some messages are sent again. That is not worth making a
     * backlog's next page wait for the disk and the standbys. */
    if (count == 0 && !txbox_numbering_must_be_saved(term->numbering))
        txbox_db_queue(term->db, "SET LOCAL synchronous_commit = off");
    queue_changes(term, &planned);
    txbox_streams_queue_save(term);
    txbox_trip_send(term->db);
    if (txbox_trip_finish(term->db, NULL, err) != TXBOX_OK)
        return err->code;

    announce(term, count, &planned);
    txbox_window_pass(term->window, count);
    term->watermark.has_moved = false;
    return TXBOX_OK;
}
