/* Changing settings at run time. Each change is a new version, with its author and time. */
#pragma once

#include "core/store/db.h"

#include <jansson.h>

/* Which processes a change is for: at most one field is set, and none means all. */
typedef struct {
    bool relays;
    const char *consumer;
    const char *instance;
} txbox_live_target;

/* Checks the value and stores it. A NULL value takes an earlier one away. */
txbox_code txbox_live_set(txbox_db *db, const txbox_live_target *target, const char *name,
                          const char *value, const char *why, int64_t *version, txbox_error *err);

/* Makes the settings what they were at version `to`, where 0 is none at all. A negative `to` undoes
 * the latest change. */
txbox_code txbox_live_roll_back(txbox_db *db, int64_t to, const char *why, int64_t *version,
                                txbox_error *err);

/* The latest versions, oldest first: [{"version", "changed_at", "author", "change", "why",
 * "assignments"}]. Caller frees. */
txbox_code txbox_live_history(txbox_db *db, json_t **versions, txbox_error *err);
