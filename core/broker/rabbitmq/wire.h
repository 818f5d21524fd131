/* The headers that txbox itself writes and reads. */
#pragma once

#include "core/base/message.h"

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

static inline txbox_slot_name txbox_slot_header(size_t slot)
{
    txbox_slot_name name = {TXBOX_HEADER_SLOT};
    name.text[sizeof name.text - 3] = (char)('0' + slot / 10);
    name.text[sizeof name.text - 2] = (char)('0' + slot % 10);
    return name;
}

/* The top of the 63-bit hash, since a consumer picks its worker by the bottom. Messages with no
 * key are a stream of their own, numbered after the slots. */
static inline int32_t txbox_slot_of(const txbox_message *msg)
{
    return msg->key.data != NULL ? (int32_t)(txbox_message_key_hash(msg) >> (63 - TXBOX_SLOT_BITS))
                                 : TXBOX_SLOTS;
}
