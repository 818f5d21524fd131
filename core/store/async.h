/* A connection whose waits another thread does, for a loop that must never block on PostgreSQL.
 *
 * The loop queues a transaction's statements, each with a function for its answer, and goes on.
 * All calls, and those functions, run on the loop's own thread.
 */
#pragma once

#include "core/base/waker.h"
#include "core/store/db.h"

typedef struct txbox_async txbox_async;

/* Called once the transaction has ended, in the order of queueing. `rows` is NULL if it failed. */
typedef void txbox_async_answer(void *subject, const PGresult *rows);

/* `waker` is woken whenever txbox_async_finish() has news. */
txbox_async *txbox_async_new(const txbox_settings *settings, const char *purpose,
                             const txbox_waker *waker);
void txbox_async_free(txbox_async *async);

bool txbox_async_is_busy(const txbox_async *async);

/* Opens a transaction, if it is not busy. False if it must connect first, which it starts to do. */
bool txbox_async_begin(txbox_async *async);

/* `answer` may be NULL. */
#define txbox_async_queue(async, answer, subject, ...) \
    txbox_db_queue(txbox_async_expect(async, answer, subject), __VA_ARGS__)

/* Queue exactly one statement on the connection that this returns. */
txbox_db *txbox_async_expect(txbox_async *async, txbox_async_answer *answer, void *subject);

void txbox_async_commit(txbox_async *async);

/* The transaction under way, if any, gets no answers. */
void txbox_async_abandon(txbox_async *async);

/* True once for each transaction or connection attempt that has ended. `err` says how. */
bool txbox_async_finish(txbox_async *async, txbox_error *err);
