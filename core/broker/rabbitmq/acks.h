/* The deliveries of one channel that have been handed over and not yet acked to RabbitMQ. */
#pragma once

#include "core/broker/rabbitmq/link.h"

struct txbox_ack {
    uint64_t tag;
    bool is_done;
};

/* Starts as {0}. */
typedef struct {
    struct txbox_ack *items; /* by tag */
    size_t count, capacity, done;
} txbox_acks;

void txbox_acks_expect(txbox_acks *acks, uint64_t tag);

/* An unknown or repeated tag is ignored: RabbitMQ would close the channel over it. */
void txbox_acks_mark(txbox_acks *acks, uint64_t tag);

/* Queues one ack for the done deliveries at the front. With `stragglers`, also one for each that
 * is done behind an unfinished one. */
void txbox_acks_send(txbox_acks *acks, txbox_link *link, uint16_t channel, bool stragglers);
