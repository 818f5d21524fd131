/* RabbitMQ cannot hold back part of a queue, so what comes after a gap waits in PostgreSQL. */
#include "consumer/position/state.h"

#include "consumer/store/withheld.sql.h"
#include "core/base/memory.h"
#include "core/store/params.h"
#include "core/store/row.h"

enum {
    PAGES_AT_ONCE = 16,
    /* No more is read back while this much waits for the workers. */
    READY_MAX = 2048,
    READY_BYTES_MAX = 8 * 1024 * 1024,
};

/* The columns of sql_restore_withheld, and then those of sql_withhold's arrays. */
enum { NUMBER, STAMP, MESSAGE };
enum { STAMPS, TIMES, KEYS, IDS, TYPES, HEADER_SETS, PAYLOADS, ARRAYS };

#define NAME_VALUES(channel)                                                     \
    (int64_t) txbox_tracker_of(channel)->consumer->owner, (channel)->name.topic, \
        (channel)->name.origin, (channel)->name.number

static uint32_t check_of(const txbox_stream *channel)
{
    return txbox_stamp_check(txbox_bytes_of(channel->name.topic), (int32_t)channel->name.number);
}

static bool must_withhold(const txbox_stream *channel)
{
    return channel->state.held.count > 0 && !channel->all->has_offsets &&
           (channel->state.is_stopped || txbox_stream_has_withheld(channel));
}

static bool may_restore(const txbox_stream *channel)
{
    const txbox_arrivals *ready = &channel->all->ready;
    return !channel->state.is_stopped && txbox_stream_has_withheld(channel) &&
           channel->state.restored.count == 0 && ready->count < READY_MAX &&
           ready->bytes < READY_BYTES_MAX;
}

bool txbox_withheld_has_work(const txbox_stream *channel)
{
    return must_withhold(channel) || may_restore(channel);
}

static void on_withheld(void *subject, const PGresult *rows)
{
    txbox_stream *channel = subject;
    txbox_stream_state *state = &channel->state;
    if (rows == NULL) {
        txbox_arrivals_move(&state->withholding, &state->held);
        txbox_arrivals_move(&state->held, &state->withholding);
        return;
    }
    txbox_delivery delivery;
    for (txbox_delivery_ticket ticket;
         txbox_arrivals_take(&state->withholding, &delivery, &ticket);) {
        free(delivery.message);
        txbox_streams_dismiss(channel->all, &ticket);
        txbox_source_ack(txbox_tracker_of(channel)->source, ticket.receipt);
    }
}

static void queue_withhold(txbox_async *async, txbox_stream *channel)
{
    txbox_arrivals_move(&channel->state.withholding, &channel->state.held);
    txbox_array arrays[ARRAYS] = {0};
    for (const txbox_arrival *next = channel->state.withholding.first; next; next = next->next) {
        const txbox_message *msg = next->delivery.message;
        char text[TXBOX_STAMP_SIZE];
        txbox_bytes stamp = txbox_stamp_print(&next->delivery.stamp, check_of(channel), text);
        txbox_array_add_text(&arrays[STAMPS], stamp.data);
        txbox_array_add_bigint(&arrays[TIMES], msg->published_at_us);
        txbox_array_add_bytea(&arrays[KEYS], msg->key);
        txbox_array_add_bytea(&arrays[IDS], msg->id);
        txbox_array_add_bytea(&arrays[TYPES], msg->type);
        txbox_array_add_bytea(&arrays[HEADER_SETS], msg->headers);
        txbox_array_add_bytea(&arrays[PAYLOADS], msg->payload);
    }
    txbox_async_queue(async, on_withheld, channel, sql_withhold, NAME_VALUES(channel),
                      txbox_array_value(&arrays[STAMPS]), txbox_array_value(&arrays[TIMES]),
                      txbox_array_value(&arrays[KEYS]), txbox_array_value(&arrays[IDS]),
                      txbox_array_value(&arrays[TYPES]), txbox_array_value(&arrays[HEADER_SETS]),
                      txbox_array_value(&arrays[PAYLOADS]));
    for (size_t i = 0; i < ARRAYS; i++)
        txbox_array_free(&arrays[i]);
}

static void on_restored(void *subject, const PGresult *rows)
{
    txbox_stream *channel = subject;
    for (int row = 0; row < PQntuples(rows); row++) {
        txbox_message view = txbox_row_message(rows, row, MESSAGE);
        txbox_delivery delivery = {
            txbox_message_copy(&view), .partition = -1, .offset = -1,
            .stamp = txbox_stamp_parse(txbox_row_bytes(rows, row, STAMP), check_of(channel))};
        txbox_delivery_ticket ticket = txbox_tracker_ticket(txbox_tracker_of(channel));
        ticket.stream = ticket.channel = channel;
        ticket.number = delivery.stamp.number;
        ticket.withheld_number = channel->state.last_restored = txbox_row_int(rows, row, NUMBER);
        txbox_arrivals_add(&channel->state.restored, &delivery, &ticket);
    }
    /* Another instance has applied the rest. */
    if (rows != NULL && PQntuples(rows) == 0)
        channel->state.last_restored =
            MAX(channel->state.last_restored, channel->state.last_withheld);
}

static void on_released(void *subject, const PGresult *rows)
{
    txbox_stream_state *state = subject;
    if (rows != NULL)
        txbox_buffer_clear(&state->releasing);
}

static void queue_release(txbox_async *async, txbox_stream *channel)
{
    txbox_stream_state *state = &channel->state;
    txbox_buffer_add(&state->releasing, state->released.data, state->released.size);
    txbox_buffer_clear(&state->released);
    txbox_array numbers = {0};
    for (size_t at = 0; at < state->releasing.size; at += sizeof(int64_t)) {
        int64_t number;
        memcpy(&number, state->releasing.data + at, sizeof number);
        txbox_array_add_bigint(&numbers, number);
    }
    txbox_async_queue(async, on_released, state,
                      "SELECT txbox.release_withheld($1, $2, $3, $4, $5::bigint[])",
                      NAME_VALUES(channel), txbox_array_value(&numbers));
    txbox_array_free(&numbers);
}

/* A page is read after the writing, so a stream that has caught up goes on from memory at once. */
void txbox_withheld_queue(txbox_tracker *tracker)
{
    int pages = 0;
    for (txbox_stream *channel = tracker->streams.watched; channel;
         channel = channel->next_watched) {
        if (channel->state.released.size + channel->state.releasing.size > 0)
            queue_release(tracker->async, channel);
        if (must_withhold(channel))
            queue_withhold(tracker->async, channel);
        if (may_restore(channel) && pages++ < PAGES_AT_ONCE)
            txbox_async_queue(tracker->async, on_restored, channel, sql_restore_withheld,
                              NAME_VALUES(channel), channel->state.last_restored);
    }
}
