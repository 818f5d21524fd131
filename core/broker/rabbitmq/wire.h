/* A message as AMQP frames, and back. */
#pragma once

#include "core/base/message.h"
#include "core/broker/rabbitmq/link.h"

#define TXBOX_HEADER_KEY "key"
#define TXBOX_HEADER_CONTENT_TYPE "content-type"
/* None of these has a string for its value, so none can be confused with a user's header. AMQP has
 * no absent body, and its own timestamp has only seconds. For slots, see topology.h. */
#define TXBOX_HEADER_NULL_PAYLOAD "txbox-null-payload"
#define TXBOX_HEADER_TIMESTAMP "timestamp_in_ms"
#define TXBOX_HEADER_SLOT "txbox-slot-"

enum { TXBOX_SLOT_BITS = 6, TXBOX_SLOTS = 1 << TXBOX_SLOT_BITS };

typedef struct {
    char text[sizeof TXBOX_HEADER_SLOT "00"];
} txbox_slot_name;

txbox_slot_name txbox_slot_header(size_t slot);

/* Starts with the first three set. */
typedef struct {
    uint16_t channel;
    const char *exchange;
    bool mandatory;
    txbox_buffer entries;
    txbox_slot_name slot;
    char properties[TXBOX_FRAME_MAX];
} txbox_publisher;

/* Queues the message's frames and returns NULL. If AMQP cannot carry it, queues nothing and
 * returns a reason's code, with the text in `err`. */
const char *txbox_publisher_add(txbox_publisher *publisher, txbox_link *link,
                                const txbox_message *msg, txbox_error *err);

/* Gathers the frames that follow a delivery or a return on one channel. Starts as {0}. */
typedef struct {
    txbox_message view;
    txbox_buffer topic, properties, headers, key, body, text;
    uint64_t body_size;
    bool is_null;
} txbox_assembly;

void txbox_assembly_begin(txbox_assembly *assembly, amqp_bytes_t routing_key);

/* Takes a header or body frame. The last one gives the message, which the caller frees. */
txbox_message *txbox_assembly_add(txbox_assembly *assembly, const txbox_frame *frame);

void txbox_assembly_free(txbox_assembly *assembly);
