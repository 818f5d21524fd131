/* A busy connection's statements on their way to PostgreSQL: prepared once, sent without waiting,
 * and each traced to its author if it fails.
 *
 * Behind a pooler a named statement would not survive its transaction, so there only a statement
 * that repeats back to back is parsed once.
 */
#pragma once

#include "core/store/db.h"

/* An author is a message's position in a consumer's group, or one of these. */
enum { TXBOX_BY_TXBOX = -1, TXBOX_BY_ANY_MESSAGE = -2 };

typedef struct txbox_pipeline txbox_pipeline;

txbox_pipeline *txbox_pipeline_new(txbox_db *db);
void txbox_pipeline_free(txbox_pipeline *pipeline);

/* Call on each new connection. `backend` is what pg_backend_pid() says there. */
void txbox_pipeline_reset(txbox_pipeline *pipeline, int64_t backend);

/* True if no pooler is in between. */
bool txbox_pipeline_is_direct(const txbox_pipeline *pipeline);

/* Call before each transaction. */
void txbox_pipeline_begin(txbox_pipeline *pipeline);

/* Queues one of txbox's own statements, whose rows are binary. */
#define txbox_pipeline_queue(pipeline, author, ...) \
    txbox_pipeline_queue_values(pipeline, author, TXBOX_STATEMENT(__VA_ARGS__))
void txbox_pipeline_queue_values(txbox_pipeline *pipeline, int author, const char *sql,
                                 const txbox_value *values, size_t count);

/* Queues a handler's statement, whose rows are text. */
void txbox_pipeline_queue_handler(txbox_pipeline *pipeline, int author, const char *sql,
                                  const txbox_value *values, size_t count);

/* Accounts for one statement that was just queued on the txbox_db itself. */
void txbox_pipeline_adopt(txbox_pipeline *pipeline);

/* The next wait puts the last statement's result in `rows`, for the caller to clear. */
void txbox_pipeline_keep(txbox_pipeline *pipeline, PGresult **rows);

/* True when so much is unanswered that it is time to wait. */
bool txbox_pipeline_is_full(const txbox_pipeline *pipeline);

/* Runs what is queued, and reports the first error. */
txbox_code txbox_pipeline_wait(txbox_pipeline *pipeline, txbox_error *err);

/* The second half of that, after txbox_db_send(). */
txbox_code txbox_pipeline_finish(txbox_pipeline *pipeline, txbox_error *err);

/* Ends a failed transaction, whatever is still queued. */
void txbox_pipeline_rollback(txbox_pipeline *pipeline);

/* The author of the statement that failed in the last wait. */
int txbox_pipeline_culprit(const txbox_pipeline *pipeline);

/* True if `err` may only mean that a statement was prepared before a change to the schema. Then
 * the next transaction prepares all afresh, and the answer is false for it. */
bool txbox_pipeline_doubts(txbox_pipeline *pipeline, const txbox_error *err);
