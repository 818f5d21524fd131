/* The thread that watches PostgreSQL: it feeds retries to the workers, takes over from frozen and
 * dead instances, and cleans out old claims. */
#pragma once

#include "consumer/workers.h"

typedef struct txbox_maintenance txbox_maintenance;

/* `is_behind` keeps claims from expiring. */
txbox_maintenance *txbox_maintenance_start(txbox_consumer *consumer, txbox_suspects *suspects,
                                           txbox_workers *workers, const txbox_waker *waker,
                                           const atomic_bool *is_behind);
void txbox_maintenance_stop(txbox_maintenance *maintenance);
