#include "relay/reader.h"

#include "core/base/memory.h"
#include "core/store/header_parser.h"
#include "core/store/row.h"
#include "relay/intake.h"

enum { PAGE_ROWS_MIN = 32, PAGE_ROWS_MAX = 1536, PAGE_BYTES = 2 * 1024 * 1024 };

/* The columns of txbox.read_page(), and then those that txbox.read_batch() adds. */
enum { SEQ, PUBLISHED_AT, DELIVER_AT, TOPIC, ID, KEY, TYPE, HEADERS, PAYLOAD, CUR, LO, HI, LATE };

static void replace(char **text, const char *value)
{
    free(*text);
    *text = value != NULL ? txbox_strdup(value) : NULL;
}

void txbox_reader_init(txbox_reader *reader, txbox_db *db, int64_t backend, txbox_position position)
{
    *reader = (txbox_reader){
        .last = position.last, .page_rows = PAGE_ROWS_MAX, .pipeline = txbox_pipeline_new(db)};
    txbox_pipeline_reset(reader->pipeline, backend);
    replace(&reader->prev, position.prev);
    replace(&reader->cur, position.last > 0 ? position.cur : NULL);
}

void txbox_reader_free(txbox_reader *reader)
{
    free(reader->prev);
    free(reader->cur);
    free(reader->late);
    txbox_pipeline_free(reader->pipeline);
}

void txbox_reader_start(txbox_reader *reader, txbox_term *term)
{
    if (txbox_window_count(term->window) == 0)
        reader->scheduled_from_us = 0;
    txbox_pipeline *pipeline = reader->pipeline;
    txbox_pipeline_begin(pipeline);
    if (reader->hi == 0) {
        txbox_pipeline_queue(
            pipeline, TXBOX_BY_TXBOX,
            "SELECT seq, published_at, deliver_at, topic, id, key, type, headers, payload, "
            "cur, lo, hi, late FROM txbox.read_batch($1, $2, $3, $4, $5, $6, $7, $8, $9)",
            term->route_id, term->token, reader->prev, reader->cur, reader->last, reader->page_rows,
            PAGE_BYTES, reader->recent_size, reader->scheduled_from_us);
    } else {
        txbox_pipeline_queue(pipeline, TXBOX_BY_TXBOX, "SELECT txbox.pin_page_plans()");
        txbox_pipeline_queue(
            pipeline, TXBOX_BY_TXBOX,
            "SELECT seq, published_at, deliver_at, topic, id, key, type, headers, payload "
            "FROM txbox.read_page($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
            term->route_id, term->token, reader->prev, reader->cur, reader->lo, reader->hi,
            reader->late, reader->last, reader->page_rows, PAGE_BYTES, reader->recent_size,
            reader->scheduled_from_us);
    }
    txbox_pipeline_keep(pipeline, &reader->answer);
    txbox_pipeline_queue(pipeline, TXBOX_BY_TXBOX, "COMMIT");
    txbox_db_send(term->db);
    reader->is_busy = true;
}

static void note_page(const txbox_reader *reader, txbox_term *term, bool ends_batch)
{
    uint64_t end = txbox_window_passed(term->window) + txbox_window_count(term->window);
    txbox_watermark_add(&term->watermark, end,
                        (txbox_position){reader->prev, reader->cur, reader->last}, ends_batch);
}

static void close_batch(txbox_reader *reader)
{
    replace(&reader->prev, reader->cur);
    replace(&reader->cur, NULL);
    reader->last = reader->hi = 0;
}

static bool take_bounds(txbox_reader *reader, txbox_term *term, const PGresult *rows)
{
    if (PQgetisnull(rows, 0, CUR)) /* the route is paused */
        return false;
    bool is_resumed = reader->cur != NULL;
    replace(&reader->cur, txbox_row_text(rows, 0, CUR));
    replace(&reader->late, txbox_row_text(rows, 0, LATE));
    reader->lo = txbox_row_int(rows, 0, LO);
    reader->hi = txbox_row_int(rows, 0, HI);
    if (reader->hi > reader->last)
        return true;

    /* A new batch with nothing in it is not worth saving. */
    if (is_resumed)
        note_page(reader, term, true);
    close_batch(reader);
    return is_resumed;
}

static txbox_entry read_entry(const PGresult *rows, int row, txbox_header_parser *headers)
{
    txbox_message view = {
        .topic = txbox_row_bytes(rows, row, TOPIC),
        .key = txbox_row_bytes(rows, row, KEY),
        .id = txbox_row_bytes(rows, row, ID),
        .type = txbox_row_bytes(rows, row, TYPE),
        .headers = txbox_header_parser_read(headers, txbox_row_bytes(rows, row, HEADERS)),
        .payload = txbox_row_bytes(rows, row, PAYLOAD),
        .published_at_us = txbox_row_time_us(rows, row, PUBLISHED_AT),
    };
    return (txbox_entry){.message = txbox_message_copy(&view),
                         .key_hash = txbox_message_key_hash(&view),
                         .seq = txbox_row_int(rows, row, SEQ),
                         .deliver_at_us = txbox_row_time_us(rows, row, DELIVER_AT)};
}

static void note_scheduled(txbox_reader *reader, const txbox_entry *entries, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int64_t at_us = entries[i].deliver_at_us;
        if (at_us != 0 && (reader->scheduled_from_us == 0 || at_us < reader->scheduled_from_us))
            reader->scheduled_from_us = at_us;
    }
}

/* Rows that are cut for their size, or for want of room, are wasted work. If all are about the same
 * size, asking for as many as fit also saves measuring the page. */
static int64_t next_page_rows(int64_t rows, int64_t bytes, int64_t largest)
{
    int64_t wanted = MIN(MAX(rows + rows / 2, PAGE_ROWS_MIN), PAGE_ROWS_MAX);
    bool is_even = largest > 0 && largest * rows <= 2 * bytes;
    return is_even ? MIN(wanted, MAX(PAGE_BYTES / largest, 1)) : wanted;
}

static txbox_code take_page(txbox_reader *reader, txbox_term *term, const PGresult *rows,
                            int first_row, txbox_error *err)
{
    int row = first_row, row_count = PQntuples(rows);
    size_t count = 0, room = MIN(txbox_intake_room(term), (size_t)row_count);
    txbox_entry *entries = txbox_alloc(room + 1, sizeof *entries);
    txbox_header_parser headers = {0};
    bool is_oversized = false;
    int64_t bytes = 0;
    reader->recent_size = 0;
    for (; row < row_count && count < room; row++) {
        if (!PQgetisnull(rows, row, TOPIC)) {
            if ((is_oversized = PQgetisnull(rows, row, ID)))
                break;
            entries[count] = read_entry(rows, row, &headers);
            int64_t size = (int64_t)txbox_message_size(entries[count++].message);
            reader->recent_size = MAX(reader->recent_size, size);
            bytes += size;
        }
        reader->last = txbox_row_int(rows, row, SEQ);
    }
    if (is_oversized)
        reader->recent_size = INT32_MAX;
    txbox_header_parser_free(&headers);
    note_scheduled(reader, entries, count);
    txbox_code rc = txbox_intake_admit(term, entries, count, err);
    free(entries);
    if (rc != TXBOX_OK)
        return rc;

    term->high_seq = MAX(term->high_seq, reader->last);
    bool ends_batch = row_count == first_row || reader->last >= reader->hi;
    note_page(reader, term, ends_batch);
    if (ends_batch)
        close_batch(reader);
    else if (!is_oversized)
        reader->page_rows = next_page_rows(row - first_row, bytes, reader->recent_size);
    return TXBOX_OK;
}

static txbox_code receive(txbox_reader *reader, txbox_error *err)
{
    reader->is_busy = false;
    txbox_code rc = txbox_pipeline_finish(reader->pipeline, err);
    if (rc != TXBOX_OK)
        txbox_pipeline_rollback(reader->pipeline);
    return rc;
}

txbox_code txbox_reader_abandon(txbox_reader *reader, txbox_error *err)
{
    txbox_code rc = receive(reader, err);
    PQclear(reader->answer);
    return rc;
}

txbox_code txbox_reader_finish(txbox_reader *reader, txbox_term *term, bool *found,
                               txbox_error *err)
{
    *found = true;
    txbox_code rc = receive(reader, err);
    PGresult *rows = reader->answer;
    bool has_bounds = reader->hi == 0;
    if (rc == TXBOX_OK && has_bounds)
        *found = take_bounds(reader, term, rows);
    if (rc == TXBOX_OK && reader->hi != 0)
        rc = take_page(reader, term, rows, has_bounds ? 1 : 0, err);
    PQclear(rows);
    return rc;
}
