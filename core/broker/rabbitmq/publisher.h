/* A message as AMQP frames. */
#pragma once

#include "core/base/message.h"
#include "core/broker/rabbitmq/link.h"
#include "core/broker/rabbitmq/wire.h"

/* A header frame opens with the class, an unused weight and the body's size. */
enum { TXBOX_PREAMBLE_SIZE = 12 };
void txbox_put_preamble(char *header, size_t body_size);

/* Queues the frames that follow a basic.publish. */
void txbox_add_content(txbox_link *link, uint16_t channel, txbox_bytes header, txbox_bytes body);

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
 * returns a reason's code, with the text in `err`. `stamp` may be absent. */
const char *txbox_publisher_add(txbox_publisher *publisher, txbox_link *link,
                                const txbox_message *msg, txbox_bytes stamp, txbox_error *err);
