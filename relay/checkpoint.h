/* Recording what became of the entries at the front of the window.
 *
 * A row of the outbox is parked in the transaction that moves the position past it. So no crash can
 * leave it both parked and unread, or neither. */
#pragma once

#include "relay/term.h"

enum { TXBOX_CHECKPOINT_ENTRIES = 1000 };

/* Passes the rows of the outbox that are stored, which needs no write. Returns how many settled
 * entries are left for a checkpoint. */
size_t txbox_checkpoint_pass_stored(txbox_term *term);

/* Parks and unparks some settled entries, and saves the position. After an error the term must end
 * without another checkpoint. */
txbox_code txbox_checkpoint_write(txbox_term *term, txbox_error *err);
