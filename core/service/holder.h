#pragma once

#include "core/broker/holder.h"
#include "core/store/db.h"

/* Finds out how the broker is to know a consumer of this database. */
txbox_code txbox_holder_load(txbox_holder *holder, txbox_db *db, const txbox_settings *settings,
                             const char *name, const char *first_name, txbox_error *err);
