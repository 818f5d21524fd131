/* Bringing parked messages that have come due back to the workers. */
#pragma once

#include "consumer/pool.h"

typedef struct txbox_retries txbox_retries;

txbox_retries *txbox_retries_new(const txbox_consumer *consumer, txbox_workers *pool);
void txbox_retries_free(txbox_retries *retries);

/* Hands the pool what is due, as far as it has room. `wait_ms` is when to look again. */
txbox_code txbox_retries_poll(txbox_retries *retries, txbox_db *db, int64_t *wait_ms,
                              txbox_error *err);

/* For a worker that has applied all that was read of a line: reads on, before it lets the line go.
 * Otherwise a busy key's fresh messages would be parked in each gap, and its line never end. */
txbox_code txbox_retries_load_sequel(txbox_session *session, const txbox_batch *batch, size_t room,
                                     txbox_job **sequel, txbox_error *err);
