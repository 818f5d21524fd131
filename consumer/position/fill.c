/* Reads a fill page by page, as if it came from the broker. See schema/code/gaps.sql. */
#include "consumer/position/state.h"

#include "consumer/store/fill.sql.h"
#include "core/base/clock.h"
#include "core/base/cloudevents.h"
#include "core/base/log.h"
#include "core/base/memory.h"
#include "core/base/metrics.h"
#include "core/store/header_parser.h"
#include "core/store/row.h"

#include <inttypes.h>
#include <utlist.h>

enum {
    LEASE_MS = 5000,
    PROGRESS_EVERY_MS = 5000,
    /* The next page is read while this much is still ready. */
    READY_MIN = 4096,
    READY_BYTES_MIN = 4 * 1024 * 1024,
};

/* The columns of sql_lease_fill, and of sql_fill_page. */
enum {
    FILL,
    TOPIC,
    SOURCE,
    PARTITION_COUNTS,
    FIRST_SEQ,
    THROUGH_SEQ,
    APPLIED_SEQ,
    STREAM,
    OWED_FROM,
    ORIGIN
};
enum { SEQ, PUBLISHED_AT, DELIVER_AT, ID, KEY, TYPE, HEADERS, PAYLOAD };

typedef struct txbox_fill_page {
    int64_t last_seq;
    size_t unsettled;
    struct txbox_fill *fill;
    struct txbox_fill_page *prev, *next;
} page;

typedef struct txbox_fill {
    int64_t id, origin;
    char *topic, *cloudevents_source, *partition_counts;
    int64_t *owed_from_us; /* by stream; INT64_MAX for one that it leaves out */
    size_t stream_count;
    int64_t first_seq, through_seq, read_seq, settled_seq;
    int64_t found, progress_due_ms;
    page *pages; /* that are not settled, oldest first */
    txbox_arrivals ready;
} fill;

void txbox_fill_free(fill *self)
{
    if (self == NULL)
        return;
    for (page *oldest; (oldest = self->pages) != NULL; free(oldest))
        self->pages = oldest->next;
    txbox_arrivals_free(&self->ready);
    free(self->owed_from_us);
    free(self->partition_counts);
    free(self->cloudevents_source);
    free(self->topic);
    free(self);
}

static fill *fill_new(const PGresult *rows)
{
    fill *self = txbox_alloc(1, sizeof *self);
    self->id = txbox_row_int(rows, 0, FILL);
    self->origin = txbox_row_int(rows, 0, ORIGIN);
    self->topic = txbox_strdup(txbox_row_text(rows, 0, TOPIC));
    if (!PQgetisnull(rows, 0, SOURCE))
        self->cloudevents_source = txbox_strdup(txbox_row_text(rows, 0, SOURCE));
    self->partition_counts = txbox_strdup(txbox_row_text(rows, 0, PARTITION_COUNTS));
    self->first_seq = txbox_row_int(rows, 0, FIRST_SEQ);
    self->through_seq = txbox_row_int(rows, 0, THROUGH_SEQ);
    self->read_seq = self->settled_seq = txbox_row_int(rows, 0, APPLIED_SEQ);
    self->progress_due_ms = txbox_now_ms() + PROGRESS_EVERY_MS;

    self->stream_count = (size_t)txbox_row_int(rows, PQntuples(rows) - 1, STREAM) + 1;
    self->owed_from_us = txbox_alloc(self->stream_count, sizeof *self->owed_from_us);
    for (size_t i = 0; i < self->stream_count; i++)
        self->owed_from_us[i] = INT64_MAX;
    for (int row = 0; row < PQntuples(rows); row++)
        self->owed_from_us[txbox_row_int(rows, row, STREAM)] =
            txbox_row_time_us(rows, row, OWED_FROM);
    return self;
}

/* An instance that has lost its lease may continue: claims stop two instances from applying a
 * message twice or out of order. */
static void on_leased(void *subject, const PGresult *rows)
{
    txbox_tracker *tracker = subject;
    if (PQntuples(rows) > 0 && tracker->fill == NULL)
        tracker->fill = fill_new(rows);
}

void txbox_fill_queue_lease(txbox_tracker *tracker)
{
    txbox_async_queue(tracker->async, on_leased, tracker, sql_lease_fill,
                      (int64_t)tracker->consumer->owner, tracker->instance, LEASE_MS);
}

static bool is_owed_in(const fill *self, int32_t stream, int64_t due_us)
{
    return (size_t)stream < self->stream_count && due_us >= self->owed_from_us[stream];
}

/* A key has had one partition for each partition count of the topic. A message with no key can
 * be in any partition. */
static bool is_owed(const txbox_tracker *tracker, const txbox_message *msg, int64_t due_us)
{
    const fill *self = tracker->fill;
    if (!tracker->streams.has_offsets)
        return is_owed_in(self, tracker->broker.stream_of(msg, 0), due_us);
    char *counts = self->partition_counts;
    if (msg->key.data == NULL || *counts == '\0')
        return true;
    for (long count; (count = strtol(counts, &counts, 10)) > 0;) {
        if (is_owed_in(self, tracker->broker.stream_of(msg, (int32_t)count), due_us))
            return true;
    }
    return false;
}

/* As the relay would have sent it. */
static txbox_message *as_sent(const txbox_tracker *tracker, const txbox_message *view)
{
    const char *source = tracker->fill->cloudevents_source;
    if (source == NULL)
        return txbox_message_copy(view);
    txbox_message *event =
        txbox_cloudevents_wrap(view, tracker->broker.cloudevents_prefixes, source);
    txbox_message *msg = txbox_message_copy(event);
    free(event);
    return msg;
}

static void drop_settled_pages(fill *self)
{
    for (page *oldest; (oldest = self->pages) != NULL && oldest->unsettled == 0; free(oldest)) {
        self->settled_seq = oldest->last_seq;
        DL_DELETE(self->pages, oldest);
    }
}

static void on_page(void *subject, const PGresult *rows)
{
    txbox_tracker *tracker = subject;
    fill *self = tracker->fill;
    if (rows == NULL)
        return;
    int last = PQntuples(rows) - 1;
    page *read = txbox_alloc(1, sizeof *read);
    read->fill = self;
    read->last_seq = self->read_seq =
        last >= 0 ? txbox_row_int(rows, last, SEQ) : self->through_seq;
    DL_APPEND(self->pages, read);
    if (last < 0)
        self->id = 0; /* it was stopped, and must not count as finished */

    txbox_delivery_ticket ticket = txbox_tracker_ticket(tracker);
    ticket.page = read;
    txbox_header_parser headers = {0};
    for (int row = 0; row < last; row++) {
        txbox_message view = {
            .topic = txbox_bytes_of(self->topic),
            .key = txbox_row_bytes(rows, row, KEY),
            .id = txbox_row_bytes(rows, row, ID),
            .type = txbox_row_bytes(rows, row, TYPE),
            .headers = txbox_header_parser_read(&headers, txbox_row_bytes(rows, row, HEADERS)),
            .payload = txbox_row_bytes(rows, row, PAYLOAD),
            .published_at_us = txbox_row_time_us(rows, row, PUBLISHED_AT),
        };
        int64_t due_us = MAX(view.published_at_us, txbox_row_time_us(rows, row, DELIVER_AT));
        if (!is_owed(tracker, &view, due_us))
            continue;
        txbox_delivery delivery = {as_sent(tracker, &view), .partition = -1, .offset = -1,
                                   .stamp.origin = self->origin};
        txbox_arrivals_add(&self->ready, &delivery, &ticket);
        read->unsettled++;
    }
    txbox_header_parser_free(&headers);
    self->found += (int64_t)read->unsettled;
    txbox_series_add(
        txbox_series_of(tracker->consumer->metrics, consumer_filled_total, tracker->consumer->name),
        (double)read->unsettled);
    drop_settled_pages(self);
}

static void on_finished(void *subject, const PGresult *rows)
{
    txbox_tracker *tracker = subject;
    if (rows == NULL)
        return;
    txbox_log(TXBOX_LOG_INFO, "gap.filled",
              &(txbox_log_context){.consumer = tracker->consumer->name},
              "took %" PRId64 " messages of topic %s from the outbox", tracker->fill->found,
              tracker->fill->topic);
    txbox_fill_free(tracker->fill);
    tracker->fill = NULL;
    tracker->tend_due_ms = 0; /* there may be another */
}

static bool is_settled(const fill *self)
{
    return self->read_seq >= self->through_seq && self->pages == NULL;
}

bool txbox_fill_has_work(const fill *self)
{
    if (self == NULL)
        return false;
    return is_settled(self) ||
           (self->read_seq < self->through_seq && self->ready.count < READY_MIN &&
            self->ready.bytes < READY_BYTES_MIN);
}

static void log_progress(const txbox_tracker *tracker)
{
    fill *self = tracker->fill;
    if (txbox_now_ms() < self->progress_due_ms)
        return;
    self->progress_due_ms = txbox_now_ms() + PROGRESS_EVERY_MS;
    int64_t share = 100 * MAX(self->settled_seq - self->first_seq, 0) /
                    MAX(self->through_seq - self->first_seq, 1);
    txbox_log(TXBOX_LOG_INFO, "gap.filling",
              &(txbox_log_context){.consumer = tracker->consumer->name},
              "topic %s: %" PRId64 "%% done, %" PRId64 " messages so far", self->topic, share,
              self->found);
}

void txbox_fill_queue(txbox_tracker *tracker)
{
    const fill *self = tracker->fill;
    if (!txbox_fill_has_work(self))
        return;
    log_progress(tracker);
    if (is_settled(self))
        txbox_async_queue(tracker->async, on_finished, tracker, "SELECT txbox.finish_fill($1)",
                          self->id);
    else
        txbox_async_queue(tracker->async, on_page, tracker, sql_fill_page, self->id, self->read_seq,
                          self->settled_seq);
}

txbox_arrivals *txbox_fill_ready(fill *self)
{
    return &self->ready;
}

void txbox_fill_settle(page *settled)
{
    settled->unsettled--;
    drop_settled_pages(settled->fill);
}
