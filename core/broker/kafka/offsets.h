/* Which of a partition's deliveries are acked, and so which position may be saved. Pure.
 *
 * Offsets have holes, and step back when a topic is made anew, so a delivery is known by its
 * ticket: its place in the order of handing over. */
#pragma once

#include "core/broker/stored_offsets.h"

#define TXBOX_KAFKA_NO_POSITION ((txbox_partition_position){.offset = -1, .anchor_offset = -1})

/* Starts as TXBOX_KAFKA_OFFSETS_INIT. */
typedef struct {
    txbox_partition_position *ring; /* by ticket: from where an unacked delivery comes again */
    size_t capacity;                /* a power of two */
    int64_t oldest, next_ticket;
    txbox_partition_position read_to; /* after all that was handed over */
} txbox_kafka_offsets;

#define TXBOX_KAFKA_OFFSETS_INIT ((txbox_kafka_offsets){.read_to = TXBOX_KAFKA_NO_POSITION})

/* Hands over what lies between `read_to` and `after`. Returns the ticket. */
int64_t txbox_kafka_offsets_deliver(txbox_kafka_offsets *offsets,
                                    const txbox_partition_position *after);

/* A repeated ack, or one for no ticket, does nothing. */
void txbox_kafka_offsets_ack(txbox_kafka_offsets *offsets, int64_t ticket);

/* Where the next owner must start: at the oldest unacked delivery, or else at `read_to`. */
txbox_partition_position txbox_kafka_offsets_resume_at(const txbox_kafka_offsets *offsets);

void txbox_kafka_offsets_free(txbox_kafka_offsets *offsets);

static inline bool txbox_kafka_is_same_place(txbox_partition_position a, txbox_partition_position b)
{
    return a.topic_version == b.topic_version && a.offset == b.offset;
}
