#include "core/broker/kafka/assignment.h"

#include "core/base/memory.h"

#include <stdatomic.h>
#include <string.h>

/* Shared, so that a receipt from a closed source means nothing to the next one. */
static atomic_uint last_generation;

static int count_of(const txbox_kafka_assignment *assignment)
{
    return assignment->list != NULL ? assignment->list->cnt : 0;
}

void txbox_kafka_assignment_begin(txbox_kafka_assignment *assignment,
                                  const rd_kafka_topic_partition_list_t *partitions)
{
    txbox_kafka_assignment_end(assignment);
    assignment->generation = ++last_generation;
    assignment->list = rd_kafka_topic_partition_list_copy(partitions);
    rd_kafka_topic_partition_list_sort(assignment->list, NULL, NULL);
    assignment->offsets = txbox_alloc((size_t)partitions->cnt + 1, sizeof *assignment->offsets);
    for (int i = 0; i < partitions->cnt; i++)
        assignment->offsets[i] = TXBOX_KAFKA_OFFSETS_INIT;
}

void txbox_kafka_assignment_end(txbox_kafka_assignment *assignment)
{
    for (int i = 0; i < count_of(assignment); i++)
        txbox_kafka_offsets_free(&assignment->offsets[i]);
    free(assignment->offsets);
    if (assignment->list != NULL)
        rd_kafka_topic_partition_list_destroy(assignment->list);
    *assignment = (txbox_kafka_assignment){0};
}

/* Records come in runs, and a fetch goes through the partitions in turn. */
int txbox_kafka_assignment_find(txbox_kafka_assignment *assignment,
                                const rd_kafka_message_t *record)
{
    const char *topic = rd_kafka_topic_name(record->rkt);
    for (int i = 0, count = count_of(assignment); i < count; i++) {
        int stream = (assignment->last_found + i) % count;
        const rd_kafka_topic_partition_t *candidate = &assignment->list->elems[stream];
        if (candidate->partition == record->partition && strcmp(candidate->topic, topic) == 0)
            return assignment->last_found = stream;
    }
    return -1;
}

void txbox_kafka_assignment_store(txbox_kafka_assignment *assignment, rd_kafka_t *consumer)
{
    rd_kafka_topic_partition_list_t *moved = rd_kafka_topic_partition_list_new(0);
    for (int i = 0; i < count_of(assignment); i++) {
        rd_kafka_topic_partition_t *owned = &assignment->list->elems[i];
        int64_t offset = txbox_kafka_offsets_resume_at(&assignment->offsets[i]);
        if (offset < 0 || offset == owned->offset)
            continue;
        owned->offset = offset;
        rd_kafka_topic_partition_list_add(moved, owned->topic, owned->partition)->offset = offset;
    }
    /* It fails only for a partition that is gone, whose next owner then sees duplicates. */
    if (moved->cnt > 0)
        rd_kafka_offsets_store(consumer, moved);
    rd_kafka_topic_partition_list_destroy(moved);
}

int64_t txbox_kafka_assignment_backlog(const txbox_kafka_assignment *assignment,
                                       rd_kafka_t *consumer)
{
    int64_t backlog = assignment->list != NULL ? 0 : -1;
    for (int i = 0; i < count_of(assignment); i++) {
        const rd_kafka_topic_partition_t *owned = &assignment->list->elems[i];
        int64_t low, high = -1, read_to = assignment->offsets[i].read_to;
        rd_kafka_get_watermark_offsets(consumer, owned->topic, owned->partition, &low, &high);
        if (high < 0 || read_to < 0)
            return -1;
        backlog += MAX(high - read_to, 0);
    }
    return backlog;
}
