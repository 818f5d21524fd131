#pragma once

#include "core/store/db.h"

#include <jansson.h>

/* How everything is doing. Ages are seconds, and rates are a second. Caller frees.
 *
 *   {"problems":  [a sentence],
 *    "routes":    [{OWNER, "state": "sending" | "paused" | "outage" | "no relay",
 *                   "leader", "oldest_age", "backlog_is_estimate"}],
 *    "consumers": [{OWNER, "state": "applying" | "paused" | "outage" | "down", "instances"}],
 *    "blocked":   [{"kind", "owner", "topic", "reason", "error", "messages"}],
 *    "instances": [{"name", "role", "state", "version", "leads", "age", "seen_age", "trouble"}],
 *    "breakers":  [{"kind", "name", "instance", "state"}],
 *    "space":     {"outbox_bytes", "parked_bytes", "held_by": [a phrase]}}
 *
 * OWNER is "name", "topics", "rate", "backlog", "held_keys", "dead", and "parked", which is the sum
 * of "retrying", "blocked", "waiting" and "scheduled". */
txbox_code txbox_status(txbox_db *db, json_t **status, txbox_error *err);
