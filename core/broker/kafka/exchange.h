/* An assignment's side of core/broker/stored_offsets.h. */
#pragma once

#include "core/broker/kafka/assignment.h"

bool txbox_kafka_exchange_is_due(const txbox_kafka_assignment *assignment);
bool txbox_kafka_exchange_has_moved(const txbox_kafka_assignment *assignment);
void txbox_kafka_exchange_export(txbox_kafka_assignment *assignment, txbox_offset_visitor *visit,
                                 void *user);

/* Fails if a position that is in use is no longer stored. */
txbox_code txbox_kafka_exchange_import(txbox_kafka_assignment *assignment,
                                       const txbox_stored_offset *offsets, size_t count,
                                       txbox_error *err);
