/* Listing and changing routes. Each change is in the audit trail. Running relays follow within a
 * moment. An unknown route is TXBOX_NOT_FOUND. */
#pragma once

#include "core/store/db.h"

#include <jansson.h>

typedef struct {
    const char *name;
    const char *why; /* may be NULL */
} txbox_route_change;

typedef enum { TXBOX_BROKER_AS_IT_IS, TXBOX_BROKER_OWN, TXBOX_BROKER_SHARED } txbox_route_broker;

/* {"routes": [...], "unrouted": [topic, ...]}. Caller frees. */
txbox_code txbox_routes_list(txbox_db *db, json_t **listing, txbox_error *err);

/* `topics` is patterns with commas between: "*" is any text, and "!" in front excludes. */
txbox_code txbox_routes_add(txbox_db *db, txbox_route_change change, const char *topics,
                            bool from_start, txbox_route_broker broker, txbox_error *err);

/* NULL `topics` leaves them as they are. */
txbox_code txbox_routes_set(txbox_db *db, txbox_route_change change, const char *topics,
                            txbox_route_broker broker, txbox_error *err);

txbox_code txbox_routes_pause(txbox_db *db, txbox_route_change change, bool paused,
                              txbox_error *err);

typedef struct {
    txbox_route_change change;
    int64_t since_us;  /* 0 for all that is kept */
    const char *topic; /* NULL for all */
} txbox_rewind;

/* {"oldest_age": seconds or null, "risks": rows of txbox.rewind_risks()}. Caller frees. */
txbox_code txbox_routes_plan_rewind(txbox_db *db, const txbox_rewind *rewind, json_t **plan,
                                    txbox_error *err);

txbox_code txbox_routes_rewind(txbox_db *db, const txbox_rewind *rewind, txbox_error *err);

/* Unless it `discards`, it refuses a route that has unsent messages. */
txbox_code txbox_routes_remove(txbox_db *db, txbox_route_change change, bool discards,
                               int64_t *unsent, txbox_error *err);

/* Lets truncation take the messages so far that match no route. */
txbox_code txbox_routes_discard_unrouted(txbox_db *db, const char *why, txbox_error *err);
