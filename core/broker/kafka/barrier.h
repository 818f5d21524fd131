/* Keeps each key in order when a topic gets more partitions.
 *
 * A relay finishes what it sends under the old count before it stamps a record with the new one. A
 * barrier holds such records back until, in each old partition, no older record of that origin lies
 * ahead of the stored position, whichever instance owns it.
 *
 * It looks at the records themselves. To wait for the end of each old partition would not do: with
 * two origins, each could wait for the record that the other holds. */
#pragma once

#include "core/broker/kafka/check.h"

typedef struct txbox_kafka_barrier txbox_kafka_barrier;

/* For records of `topic`, which must outlive it, with the origin and counts of `stamp`. */
txbox_kafka_barrier *txbox_kafka_barrier_new(txbox_kafka_peeker *peeker, const char *topic,
                                             const txbox_stamp *stamp, int32_t partition_count);
void txbox_kafka_barrier_free(txbox_kafka_barrier *barrier);

bool txbox_kafka_barrier_is_for(const txbox_kafka_barrier *barrier, const char *topic,
                                const txbox_stamp *stamp);

/* Asks for the stored positions that it waits for, and takes any. */
bool txbox_kafka_barrier_wants_offsets(const txbox_kafka_barrier *barrier);
void txbox_kafka_barrier_export(const txbox_kafka_barrier *barrier, txbox_offset_visitor *visit,
                                void *user);
void txbox_kafka_barrier_import(txbox_kafka_barrier *barrier, const txbox_stored_offset *stored);

/* Never waits. */
void txbox_kafka_barrier_poll(txbox_kafka_barrier *barrier);

/* The first old partition that is still waited for; -1 once the records may go. */
int32_t txbox_kafka_barrier_awaited(const txbox_kafka_barrier *barrier);
