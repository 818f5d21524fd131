/* Runs the program's `identify` callback so that a message which kills it is found.
 *
 * Such a message has no id yet, so its marks (see marks.h) name a fingerprint of its content.
 * Once it has died on trial it is not shown to the callback again, and becomes a dead letter under
 * a made-up id: see unidentified.h.
 */
#pragma once

#include "consumer/attempt/watchdog.h"
#include "core/base/identity.h"

typedef struct txbox_identifier txbox_identifier;

/* NULL if the consumer has no callback. The calls below do without one, and then catch nothing. */
txbox_identifier *txbox_identifier_new(const txbox_consumer *consumer, txbox_suspects *suspects,
                                       txbox_watchdog *watchdog);
void txbox_identifier_free(txbox_identifier *identifier);

/* Around the txbox_identify() calls for these deliveries. One thread at a time is in between. */
void txbox_identifier_enter(txbox_identifier *identifier, const txbox_delivery *deliveries,
                            size_t count);
void txbox_identifier_leave(txbox_identifier *identifier);

/* The same for every delivery of a message. */
int64_t txbox_fingerprint(const txbox_message *msg);

/* Reads the identity by the settings, and then by the callback. If the message is known to kill
 * the callback, that is left out and `death` says so. */
void txbox_identify(const txbox_consumer *consumer, const txbox_settings *settings,
                    txbox_identity *identity, const txbox_message *msg, txbox_death *death);

/* The same for a parked message, with no enter or leave. Each replay is judged anew. */
void txbox_identify_parked(const txbox_consumer *consumer, txbox_identity *identity,
                           const txbox_message *msg, txbox_job *job);
