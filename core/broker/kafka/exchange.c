#include "core/broker/kafka/exchange.h"

#include "core/base/clock.h"
#include "core/base/memory.h"

enum { BARRIER_ASKS_EVERY_MS = 100 };

static bool awaits_position(const txbox_kafka_partition *partition)
{
    return partition->phase == TXBOX_PARTITION_LOADING ||
           partition->phase == TXBOX_PARTITION_SAVING;
}

static bool has_moved(const txbox_kafka_partition *partition)
{
    return partition->phase == TXBOX_PARTITION_READING &&
           (partition->edits != partition->saved_edits ||
            !txbox_kafka_is_same_place(txbox_kafka_offsets_resume_at(&partition->offsets),
                                       partition->saved));
}

bool txbox_kafka_exchange_is_due(const txbox_kafka_assignment *assignment)
{
    for (size_t i = 0; i < assignment->count; i++)
        if (awaits_position(&assignment->partitions[i]))
            return true;
    for (size_t i = 0; i < assignment->barrier_count; i++)
        if (txbox_kafka_barrier_wants_offsets(assignment->barriers[i]))
            return txbox_now_ms() - assignment->exported_ms >= BARRIER_ASKS_EVERY_MS;
    return false;
}

bool txbox_kafka_exchange_has_moved(const txbox_kafka_assignment *assignment)
{
    for (size_t i = 0; i < assignment->count; i++)
        if (has_moved(&assignment->partitions[i]))
            return true;
    return false;
}

static txbox_stored_offset describe(const txbox_kafka_partition *partition)
{
    txbox_partition_position position = txbox_kafka_offsets_resume_at(&partition->offsets);
    bool is_of_this_topic = position.topic_version == partition->fetched.topic_version;
    return (txbox_stored_offset){
        .topic = partition->topic,
        .partition = partition->number,
        .kind = partition->phase == TXBOX_PARTITION_LOADING  ? TXBOX_POSITION_NONE
                : partition->phase == TXBOX_PARTITION_SAVING ? TXBOX_POSITION_FIRST
                                                             : TXBOX_POSITION_KNOWN,
        .position = position,
        .start_ms = partition->start_ms,
        .first_partition_count = partition->first_partition_count,
        .cleared = (const txbox_cleared_count *)(const void *)partition->cleared.data,
        .cleared_count =
            is_of_this_topic ? partition->cleared.size / sizeof(txbox_cleared_count) : 0,
        .hold = partition->hold};
}

void txbox_kafka_exchange_export(txbox_kafka_assignment *assignment, txbox_offset_visitor *visit,
                                 void *user)
{
    assignment->exported_generation = assignment->generation;
    assignment->exported_ms = txbox_now_ms();
    for (size_t i = 0; i < assignment->count; i++) {
        txbox_kafka_partition *partition = &assignment->partitions[i];
        partition->is_exported = awaits_position(partition) || has_moved(partition);
        if (!partition->is_exported)
            continue;
        txbox_stored_offset offset = describe(partition);
        partition->exported = offset.position;
        partition->exported_edits = partition->edits;
        visit(&offset, user);
    }
    for (size_t i = 0; i < assignment->barrier_count; i++)
        txbox_kafka_barrier_export(assignment->barriers[i], visit, user);
}

static void load(txbox_kafka_partition *partition, const txbox_stored_offset *stored)
{
    partition->start_ms = stored->start_ms;
    partition->first_partition_count = stored->first_partition_count;
    partition->may_adopt = stored->may_adopt;
    if (stored->kind == TXBOX_POSITION_NONE) {
        partition->phase = TXBOX_PARTITION_STARTING;
        return;
    }
    txbox_kafka_partition_read_from(partition, stored->position);
    partition->saved = stored->position;
    txbox_buffer_add(&partition->cleared, stored->cleared,
                     stored->cleared_count * sizeof *stored->cleared);
    partition->edits += stored->hold != NULL; /* the last owner's */
}

txbox_code txbox_kafka_exchange_import(txbox_kafka_assignment *assignment,
                                       const txbox_stored_offset *offsets, size_t count,
                                       txbox_error *err)
{
    if (assignment->exported_generation != assignment->generation)
        return TXBOX_OK;
    for (const txbox_stored_offset *stored = offsets; stored < offsets + count; stored++) {
        for (size_t i = 0; i < assignment->barrier_count; i++)
            txbox_kafka_barrier_import(assignment->barriers[i], stored);
        txbox_kafka_partition *partition =
            txbox_kafka_assignment_find(assignment, stored->topic, stored->partition);
        if (partition == NULL || !partition->is_exported)
            continue;
        partition->is_exported = false;
        if (partition->phase != TXBOX_PARTITION_READING) {
            load(partition, stored);
        } else if (stored->kind == TXBOX_POSITION_NONE) {
            return txbox_error_set(err, TXBOX_UNAVAILABLE,
                                   "the position in %s, partition %d, has been reset",
                                   stored->topic, stored->partition);
        } else {
            partition->saved = partition->exported;
            partition->saved_edits = partition->exported_edits;
        }
    }
    return TXBOX_OK;
}
