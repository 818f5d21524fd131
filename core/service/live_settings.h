#pragma once

#include "core/store/db.h"

/* Replaces the live settings in `options` with those stored for a process. `consumer` is NULL for
 * a relay. One that this program cannot take, perhaps set for a newer one, is logged and skipped.
 */
txbox_code txbox_live_settings_load(txbox_db *db, txbox_options *options, const char *consumer,
                                    const char *instance, txbox_error *err);
