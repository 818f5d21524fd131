/* Reads the outbox into the window. A query runs while the caller gets on with sending.
 * schema/code/reader.sql explains batches and pages. */
#pragma once

#include "core/store/pipeline.h"
#include "relay/term.h"

typedef struct {
    char *prev;
    char *cur; /* NULL between batches */
    int64_t last;
    char *late;
    int64_t lo, hi; /* `hi` is 0 until the batch is open */

    int64_t scheduled_from_us; /* no `deliver_at` in the window is earlier; 0 if it has none */
    int64_t page_rows;
    int64_t recent_size; /* of the last page's largest message */

    txbox_pipeline *pipeline;
    PGresult *answer;
    bool is_busy; /* the connection has a query under way */
} txbox_reader;

/* `db` has no prepared statements, and `backend` is its pg_backend_pid(). */
void txbox_reader_init(txbox_reader *reader, txbox_db *db, int64_t backend,
                       txbox_position position);
void txbox_reader_free(txbox_reader *reader);

/* Sends the next query. The window must have room. */
void txbox_reader_start(txbox_reader *reader, txbox_term *term);

/* Waits for the answer, and throws it away. */
txbox_code txbox_reader_abandon(txbox_reader *reader, txbox_error *err);

/* Takes the answer. `found` is false if the outbox has nothing new. */
txbox_code txbox_reader_finish(txbox_reader *reader, txbox_term *term, bool *found,
                               txbox_error *err);
