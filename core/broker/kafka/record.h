/* The wire format: a message as a Kafka record, and back. */
#pragma once

#include "core/base/message.h"
#include "core/broker/stamp.h"

#include <librdkafka/rdkafka.h>

enum { TXBOX_KAFKA_TOPIC_MAX = 249 };

#define TXBOX_KAFKA_TOPIC_RULE "a Kafka topic's name is 1 to 249 letters, digits, '.', '_' and '-'"
bool txbox_kafka_topic_is_valid(txbox_bytes name);

/* Queues the record; the payload stays borrowed. `stamp` may be {0}. `backdate` lets its timestamp
 * be the time of publishing, if that is recent. */
rd_kafka_resp_err_t txbox_kafka_record_produce(rd_kafka_t *producer, rd_kafka_topic_t *topic,
                                               const txbox_message *msg, txbox_bytes stamp,
                                               bool backdate, void *opaque);

/* Caller frees. `scratch` is working space, kept between calls. */
txbox_message *txbox_kafka_record_read(const rd_kafka_message_t *record, txbox_buffer *scratch,
                                       txbox_stamp *stamp);
