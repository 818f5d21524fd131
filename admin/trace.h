#pragma once

#include "core/store/db.h"

#include <jansson.h>

/* An array of the rows of txbox.trace(), as objects; the caller frees it.
 * TXBOX_NOT_FOUND if nothing is known of the id. */
txbox_code txbox_trace(txbox_db *db, const char *id, json_t **steps, txbox_error *err);
