/* Publishes a relay's announcements, on a channel of its own, so that a refusal costs no message.
 * They are transient and unconfirmed: each is repeated. */
#pragma once

#include "core/broker/numbering.h"
#include "core/broker/rabbitmq/link.h"

/* Starts with the first two set. */
typedef struct {
    uint16_t channel;
    const char *exchange; /* that messages go through */
    int64_t due_us;
    bool is_open, has_warned;
    bool was_refused; /* so it now tries without declaring */
} txbox_announcer;

/* Queues a bulletin if one is due. With `declares`, it also declares the exchange of messages. */
void txbox_announcer_tend(txbox_announcer *announcer, txbox_link *link, txbox_numbering *numbering,
                          bool declares);

void txbox_announcer_take_frame(txbox_announcer *announcer, txbox_link *link,
                                const txbox_frame *frame);
