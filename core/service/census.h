/* Counts a process's parked messages, for its gauges. It has a thread and a connection of its own,
 * so that counting millions delays no heartbeat. */
#pragma once

#include "core/base/settings.h"

typedef struct txbox_census txbox_census;

/* `consumer` is borrowed, and NULL for a relay, which counts every route's. */
txbox_census *txbox_census_start(const txbox_settings *settings, const char *consumer);
void txbox_census_stop(txbox_census *census);

/* A consumer's, as last counted. Thread-safe. */
int64_t txbox_census_parked_bytes(const txbox_census *census);
