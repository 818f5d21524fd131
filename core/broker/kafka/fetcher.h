/* Tells librdkafka which partitions to fetch, all into one queue. */
#pragma once

#include "core/base/bytes.h"

#include <librdkafka/rdkafka.h>

/* Starts with its first two fields set. */
typedef struct {
    rd_kafka_t *client;
    rd_kafka_queue_t *records;
    txbox_buffer queues; /* of the partitions that are fetched */
} txbox_kafka_fetcher;

/* Replaces what is fetched; NULL gives all up. What is queued is dropped. */
rd_kafka_resp_err_t txbox_kafka_fetcher_assign(txbox_kafka_fetcher *fetcher,
                                               const rd_kafka_topic_partition_list_t *partitions);

/* After the group is left, and before the client is stopped. Destroys `records`. */
void txbox_kafka_fetcher_close(txbox_kafka_fetcher *fetcher);
