/* How far back a broker has a topic's messages that were already read. */
#pragma once

#include "core/base/error.h"
#include "core/base/settings.h"

typedef struct {
    bool has_deleted; /* some of them */
    int64_t since_us; /* it has all from then on; 0 if it has none */
} txbox_history;

/* Changes nothing. A broker that keeps no offsets has none, and is not asked. */
txbox_code txbox_broker_history(const txbox_settings *settings, const char *topic,
                                txbox_history *history, txbox_error *err);
