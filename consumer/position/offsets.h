/* Moves Kafka's offsets between a source and the consumer's database. For the source's own thread,
 * on either broker; polls may come between any two calls. */
#pragma once

#include "core/broker/source.h"
#include "core/store/db.h"

/* A sync is wanted at once, as when an assignment waits for its offsets. */
bool txbox_offsets_are_due(txbox_source *source);

/* There is something to save. */
bool txbox_offsets_have_moved(txbox_source *source);

/* Queues exactly one statement, which saves and loads. txbox.subscription must have its rows. */
void txbox_offsets_queue(txbox_source *source, txbox_db *db, int64_t owner);

/* That statement's result, after the commit; NULL if the sync failed. */
void txbox_offsets_take(txbox_source *source, const PGresult *rows);
