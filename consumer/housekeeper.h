/* The thread that watches PostgreSQL: it feeds retries to the workers, ends the backends of frozen
 * instances, and cleans out old claims. */
#pragma once

#include "consumer/pool.h"

typedef struct txbox_housekeeper txbox_housekeeper;

/* Records the consumer and its topics, and sets its `owner`. */
txbox_code txbox_consumer_register(txbox_consumer *consumer, txbox_db *db, txbox_error *err);

/* Takes over `db`. `is_behind` keeps claims from expiring. */
txbox_housekeeper *txbox_housekeeper_start(txbox_consumer *consumer, txbox_db *db,
                                           txbox_workers *pool, const txbox_waker *waker,
                                           const atomic_bool *is_behind);
void txbox_housekeeper_stop(txbox_housekeeper *keeper);
