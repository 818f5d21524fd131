/* Adding, renaming and resetting a consumer. Each change is in the audit trail. An unknown consumer
 * is TXBOX_NOT_FOUND, and a refusal is TXBOX_INVALID. */
#pragma once

#include "core/store/db.h"

#include <jansson.h>

typedef struct {
    const char *name;
    const char *why; /* may be NULL */
    bool is_dry_run;
} txbox_consumer_change;

/* Has the broker collect `topics`, which have commas between. `first_name` is what names its queue
 * or consumer group; the caller frees it, also after an error. */
txbox_code txbox_consumers_add(txbox_db *db, const txbox_settings *settings,
                               txbox_consumer_change change, const char *topics, char **first_name,
                               txbox_error *err);

/* `first_name` is as above. */
txbox_code txbox_consumers_rename(txbox_db *db, txbox_consumer_change change, const char *new_name,
                                  char **first_name, txbox_error *err);
