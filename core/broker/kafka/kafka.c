#include "core/broker/kafka/kafka.h"

#include "core/broker/kafka/config.h"

const txbox_driver txbox_kafka_driver = {
    .scheme = "kafka",
    .check_settings = txbox_kafka_check_settings,
    .open_sink = txbox_kafka_sink_open,
    .open_source = txbox_kafka_source_open,
    .inspect = txbox_kafka_inspect,
};
