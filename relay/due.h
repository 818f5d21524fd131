/* The route's parked messages, as they fall due. */
#pragma once

#include "relay/term.h"

/* Starts as {0}. Times are txbox_now_us(). */
typedef struct {
    int64_t poll_at_us;
    int64_t probe_at_us;
    txbox_buffer probed_topic; /* the next probes begin after it */
    int64_t due_at_us;         /* of the next message, as of the last poll */
} txbox_due;

/* Finds when the next message is due, and whether any key is held. */
txbox_code txbox_due_poll(txbox_due *due, txbox_term *term, txbox_error *err);

void txbox_due_free(txbox_due *due);

/* Puts due messages and their followers in the window, which must be empty. */
txbox_code txbox_due_take(txbox_due *due, txbox_term *term, txbox_error *err);
