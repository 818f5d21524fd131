/* Whether adopted tables still publish their rows. */
#pragma once

#include "core/broker/inspect.h"
#include "core/store/db.h"

/* Reports at least one finding for each adopted table. */
txbox_code txbox_adopted_inspect(txbox_db *db, void (*report)(const txbox_finding *, void *),
                                 void *user, txbox_error *err);
