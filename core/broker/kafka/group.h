/* What a consumer group's own client is asked, and told. */
#pragma once

#include "core/broker/kafka/partition.h"

/* Waits for a broker. 0 if none answers. */
int32_t txbox_kafka_partition_count(const txbox_kafka_client *client, const char *topic);

/* Gives a partition that has no position its first. That waits for brokers, once in the life of a
 * consumer. After an error, try again. */
txbox_code txbox_kafka_group_start(const txbox_kafka_client *client,
                                   txbox_kafka_partition *partition, txbox_error *err);

/* Commits offsets for the tools that show a group's lag, marked as txbox's so that they are never
 * adopted. `mark` may be empty. Does not wait. */
void txbox_kafka_group_commit(const txbox_kafka_client *client,
                              rd_kafka_topic_partition_list_t *offsets, const char *mark);

/* The mark of a committed offset; absent if it has none. */
txbox_bytes txbox_kafka_group_mark(const rd_kafka_topic_partition_t *offset);

/* Adds to a commit what gives a partition this mark, and changes no consumer's start. */
void txbox_kafka_group_add_marked(rd_kafka_topic_partition_list_t *offsets,
                                  const rd_kafka_topic_partition_t *committed, const char *mark);
