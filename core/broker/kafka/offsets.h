/* Which of a partition's deliveries are acked, and so which offset may be committed. Pure.
 *
 * Offsets have holes, and can even step back after a reset, so a delivery is known by its ticket:
 * its place in the order of handing over. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Starts as TXBOX_KAFKA_OFFSETS_INIT. */
typedef struct {
    int64_t *ring;   /* by ticket: the offset while unacked, then -1 */
    size_t capacity; /* a power of two */
    int64_t oldest, next_ticket;
    int64_t read_to; /* the offset after all that was handed over; -1 until known */
} txbox_kafka_offsets;

#define TXBOX_KAFKA_OFFSETS_INIT ((txbox_kafka_offsets){.read_to = -1})

/* Returns the ticket. */
int64_t txbox_kafka_offsets_deliver(txbox_kafka_offsets *offsets, int64_t offset);

/* A repeated ack, or one for no ticket, does nothing. */
void txbox_kafka_offsets_ack(txbox_kafka_offsets *offsets, int64_t ticket);

/* Where the next owner must start: at the oldest unacked delivery, or else at `read_to`. */
int64_t txbox_kafka_offsets_resume_at(const txbox_kafka_offsets *offsets);

void txbox_kafka_offsets_free(txbox_kafka_offsets *offsets);
