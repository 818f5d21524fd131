#pragma once

#include "relay/term.h"

/* Adds entries to the window, noting which have a key that is held. It takes their messages, even
 * if it fails. */
txbox_code txbox_intake_admit(txbox_term *term, txbox_entry *entries, size_t count,
                              txbox_error *err);

/* How many more entries the window should take; 0 if it is full. */
size_t txbox_intake_room(const txbox_term *term);
