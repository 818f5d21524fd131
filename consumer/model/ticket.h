#pragma once

#include "core/broker/source.h"

/* What the tracker needs to hear once a message is applied or parked. */
typedef struct {
    int64_t incarnation; /* of the database, in which alone it may commit; 0 for any */
    uint32_t generation; /* of the tracker's memory */
    int round;           /* see txbox_streams.unsettled */

    /* From the broker. */
    txbox_receipt receipt;
    struct txbox_stream *stream, *channel; /* NULL if it counts in none */
    int64_t number;

    /* Or else from one of these. */
    int64_t withheld_number;
    struct txbox_fill_page *page;
} txbox_delivery_ticket;
