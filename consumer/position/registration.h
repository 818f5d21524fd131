/* Whether a consumer may start under its name, and where in its topics: see
 * schema/code/consumers.sql. */
#pragma once

#include "consumer/model/consumer.h"
#include "core/broker/source.h"
#include "core/store/db.h"

/* A refusal is TXBOX_INVALID. If the consumer is stopped first, it is TXBOX_UNAVAILABLE. */
txbox_code txbox_consumer_admit(txbox_consumer *consumer, const txbox_settings *settings,
                                txbox_db *db, txbox_error *err);

/* Records the consumer and its topics, and sets its `owner`. */
txbox_code txbox_consumer_register(txbox_consumer *consumer, txbox_db *db, txbox_error *err);

/* Takes rows of txbox.starts_of(). */
void txbox_consumer_take_starts(txbox_consumer *consumer, const PGresult *rows);

/* Whether it was published before the consumer's start. Only for the thread that runs the consumer.
 */
bool txbox_consumer_starts_after(const txbox_consumer *consumer, const txbox_delivery *delivery);
