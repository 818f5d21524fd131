/* The last quarter of an hour of throughput and lag, for the dashboard's charts. */
#pragma once

#include "core/base/settings.h"

#include <jansson.h>

typedef struct txbox_samples txbox_samples;

/* Samples on a thread of its own until it is stopped. */
txbox_samples *txbox_samples_start(const txbox_settings *settings);
void txbox_samples_stop(txbox_samples *samples);

/* [{"at", "published", "applied", "in_outbox", "in_broker"}], oldest first. Caller frees. */
json_t *txbox_samples_json(txbox_samples *samples);
