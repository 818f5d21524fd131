/* The ids that handlers publish under, which are the same each time that a message is handled. */
#pragma once

#include "core/base/bytes.h"

enum { TXBOX_DERIVED_ID_SIZE = 37 };

/* A version 8 UUID: 48 bits of time, a mark, and a hash of `parts`. Other services have stored
 * these, so the layout must never change.
 *
 * The time keeps an index of such ids local. It is that of the id `cause`, since a message's own
 * time can differ when it is sent again. If `cause` has none, those bits are hash too. */
void txbox_derived_id_make(txbox_bytes cause, const txbox_bytes *parts, size_t count,
                           char id[TXBOX_DERIVED_ID_SIZE]);

bool txbox_id_is_derived(txbox_bytes id);
