/* AMQP frames as a message. */
#pragma once

#include "core/base/message.h"
#include "core/broker/rabbitmq/link.h"

/* Gathers the frames that follow a delivery or a return on one channel. Starts as {0}. */
typedef struct {
    txbox_message view;
    txbox_buffer topic, properties, headers, key, body, text;
    txbox_bytes stamp; /* its header, as it came */
    uint64_t body_size;
    bool is_null;
} txbox_assembly;

void txbox_assembly_begin(txbox_assembly *assembly, amqp_bytes_t routing_key);

/* Takes a header or body frame. The last one gives the message, which the caller frees. */
txbox_message *txbox_assembly_add(txbox_assembly *assembly, const txbox_frame *frame);

void txbox_assembly_free(txbox_assembly *assembly);
