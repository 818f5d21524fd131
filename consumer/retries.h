/* Bringing parked messages that have come due back to the workers. */
#pragma once

#include "consumer/workers.h"

typedef struct txbox_retries txbox_retries;

txbox_retries *txbox_retries_new(const txbox_suspects *suspects, txbox_workers *workers);
void txbox_retries_free(txbox_retries *retries);

/* Hands the workers what is due, as far as they have room. `wait_ms` is when to look again. */
txbox_code txbox_retries_poll(txbox_retries *retries, txbox_db *db, int64_t *wait_ms,
                              txbox_error *err);
