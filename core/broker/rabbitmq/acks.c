#include "core/broker/rabbitmq/acks.h"

#include "core/base/memory.h"

void txbox_acks_expect(txbox_acks *acks, uint64_t tag)
{
    if (acks->count == acks->capacity) {
        acks->capacity = MAX(2 * acks->capacity, 64);
        acks->items = txbox_realloc(acks->items, acks->capacity, sizeof *acks->items);
    }
    acks->items[acks->count++] = (struct txbox_ack){tag};
}

static int compare_tags(const void *a, const void *b)
{
    const struct txbox_ack *left = a, *right = b;
    return (left->tag > right->tag) - (left->tag < right->tag);
}

void txbox_acks_mark(txbox_acks *acks, uint64_t tag)
{
    if (acks->count == 0)
        return;
    struct txbox_ack *ack =
        bsearch(&(struct txbox_ack){tag}, acks->items, acks->count, sizeof *ack, compare_tags);
    if (ack != NULL && !ack->is_done) {
        ack->is_done = true;
        acks->done++;
    }
}

void txbox_acks_send(txbox_acks *acks, txbox_link *link, uint16_t channel, bool stragglers)
{
    size_t front = 0, kept = 0;
    while (front < acks->count && acks->items[front].is_done)
        front++;
    if (front > 0)
        txbox_link_send(link, channel, BASIC_ACK, basic_ack, acks->items[front - 1].tag,
                        .multiple = true);
    else if (!stragglers || acks->done == 0)
        return;

    for (size_t i = front; i < acks->count; i++) {
        if (stragglers && acks->items[i].is_done)
            txbox_link_send(link, channel, BASIC_ACK, basic_ack, acks->items[i].tag);
        else
            acks->items[kept++] = acks->items[i];
    }
    acks->done -= acks->count - kept;
    acks->count = kept;
}
