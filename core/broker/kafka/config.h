/* From txbox's settings to librdkafka's properties. */
#pragma once

#include "core/base/error.h"
#include "core/base/settings.h"

#include <librdkafka/rdkafka.h>

typedef enum {
    TXBOX_KAFKA_FAST_PRODUCER,
    TXBOX_KAFKA_CAREFUL_PRODUCER,
    TXBOX_KAFKA_CONSUMER,
} txbox_kafka_role;

/* On success the caller owns `*conf`. An error is TXBOX_INVALID. */
txbox_code txbox_kafka_config(rd_kafka_conf_t **conf, const txbox_settings *settings,
                              txbox_kafka_role role, txbox_error *err);

txbox_code txbox_kafka_check_settings(const txbox_settings *settings, txbox_error *err);

/* True if the librdkafka in use, which may be newer than its headers, is at least this one. */
static inline bool txbox_kafka_library_is(int major, int minor, int patch)
{
    return rd_kafka_version() >= (major << 24 | minor << 16 | patch << 8);
}
