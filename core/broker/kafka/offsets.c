#include "core/broker/kafka/offsets.h"

#include "core/base/memory.h"

enum { ACKED = -2, FIRST_CAPACITY = 64 };

static txbox_partition_position *slot_of(const txbox_kafka_offsets *offsets, int64_t ticket)
{
    return &offsets->ring[(size_t)ticket & (offsets->capacity - 1)];
}

static void grow(txbox_kafka_offsets *offsets)
{
    txbox_kafka_offsets old = *offsets;
    offsets->capacity = MAX(2 * old.capacity, FIRST_CAPACITY);
    offsets->ring = txbox_alloc(offsets->capacity, sizeof *offsets->ring);
    for (int64_t ticket = old.oldest; ticket < old.next_ticket; ticket++)
        *slot_of(offsets, ticket) = *slot_of(&old, ticket);
    free(old.ring);
}

int64_t txbox_kafka_offsets_deliver(txbox_kafka_offsets *offsets,
                                    const txbox_partition_position *after)
{
    if ((size_t)(offsets->next_ticket - offsets->oldest) == offsets->capacity)
        grow(offsets);
    *slot_of(offsets, offsets->next_ticket) = offsets->read_to;
    offsets->read_to = *after;
    return offsets->next_ticket++;
}

void txbox_kafka_offsets_ack(txbox_kafka_offsets *offsets, int64_t ticket)
{
    if (ticket < offsets->oldest || ticket >= offsets->next_ticket)
        return;
    slot_of(offsets, ticket)->offset = ACKED;
    while (offsets->oldest < offsets->next_ticket &&
           slot_of(offsets, offsets->oldest)->offset == ACKED)
        offsets->oldest++;
}

txbox_partition_position txbox_kafka_offsets_resume_at(const txbox_kafka_offsets *offsets)
{
    return offsets->oldest < offsets->next_ticket ? *slot_of(offsets, offsets->oldest)
                                                  : offsets->read_to;
}

void txbox_kafka_offsets_free(txbox_kafka_offsets *offsets)
{
    free(offsets->ring);
    *offsets = TXBOX_KAFKA_OFFSETS_INIT;
}
