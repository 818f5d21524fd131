/* Announcements as the body of a message. Numbers are big-endian, of the size shown.
 *
 *     format (1), origin (8), time (8), and then for each stream:
 *     size of topic (1), topic, stream (1), confirmed (8), run (8), previous (8), time sent (8)
 *
 * An empty topic is the one before.
 */
#pragma once

#include "core/broker/announcement.h"
#include "core/broker/rabbitmq/reader.h"

enum {
    TXBOX_BULLETIN_EVERY_US = 2 * 1000 * 1000,
    TXBOX_BULLETIN_SIZE_MAX = 32 * 1024,
};

/* Starts as {0}. */
typedef struct {
    txbox_buffer body;
    txbox_bytes topic; /* the last; borrowed */
} txbox_bulletin;

/* All must be of one origin and time. Returns whether there is room for another. */
bool txbox_bulletin_add(txbox_bulletin *bulletin, const txbox_announcement *announcement);

/* Takes any bytes, and reads the next announcement over the last one, which starts as {0}. False
 * at the end, and from one that makes no sense. */
bool txbox_bulletin_next(txbox_reader *body, txbox_announcement *announcement);
