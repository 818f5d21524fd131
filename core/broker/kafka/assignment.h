/* The partitions that a source owns between two rebalances. */
#pragma once

#include "core/broker/kafka/offsets.h"

#include <librdkafka/rdkafka.h>

/* Starts as {0}. A partition's stream is its place in `list`. */
typedef struct {
    rd_kafka_topic_partition_list_t *list; /* sorted; each offset is the one last stored */
    txbox_kafka_offsets *offsets;          /* by stream */
    uint32_t generation;                   /* unique in the process; 0 when there is no list */
    int last_found;
} txbox_kafka_assignment;

void txbox_kafka_assignment_begin(txbox_kafka_assignment *assignment,
                                  const rd_kafka_topic_partition_list_t *partitions);
void txbox_kafka_assignment_end(txbox_kafka_assignment *assignment);

/* The record's stream, or -1. */
int txbox_kafka_assignment_find(txbox_kafka_assignment *assignment,
                                const rd_kafka_message_t *record);

/* Tells librdkafka what it may commit, which it does on a timer and when partitions are taken. */
void txbox_kafka_assignment_store(txbox_kafka_assignment *assignment, rd_kafka_t *consumer);

/* As txbox_source_backlog(). */
int64_t txbox_kafka_assignment_backlog(const txbox_kafka_assignment *assignment,
                                       rd_kafka_t *consumer);
