/* Which count of partitions a topic's keys are spread over. Both lanes go by it, whatever their
 * clients believe.
 *
 * A larger count moves keys. It is taken up once everything sent under the old one is answered, and
 * used once it is saved, so that no later term goes back. Consumers rely on that: see barrier.h.
 *
 * A smaller count is either a broker's stale metadata or a topic that was created anew. Only time
 * tells them apart, and nothing is sent meanwhile. */
#include "core/broker/kafka/producer.h"

#include "core/base/log.h"
#include "core/base/memory.h"

/* Kafka fences a broker that has been out of touch for 9 seconds. */
enum { STALE_MAX_MS = 10000 };

static void adopt(txbox_kafka_sink *sink, txbox_kafka_topic *topic, int32_t count)
{
    if (topic->partition_count != 0)
        txbox_log(TXBOX_LOG_INFO, "kafka.partitions_changed", NULL,
                  "topic %s had %d partitions, and now has %d", topic->name, topic->partition_count,
                  count);
    if (count < topic->partition_count)
        topic->fast.partitions_seen = 0;
    topic->partition_count = count;
    topic->fewer_since_ms = 0;
    if (sink->base.numbering != NULL)
        txbox_numbering_set_partitions(sink->base.numbering, txbox_bytes_of(topic->name), count);
}

txbox_verdict txbox_kafka_partitioning_follow(txbox_kafka_sink *sink, txbox_kafka_topic *topic,
                                              int32_t seen)
{
    if (seen >= topic->partition_count)
        topic->fewer_since_ms = 0;
    else if (topic->fewer_since_ms == 0)
        topic->fewer_since_ms = sink->now_ms;
    if (topic->fewer_since_ms != 0 &&
        sink->now_ms - topic->fewer_since_ms < MIN(STALE_MAX_MS, sink->settings.broker_timeout_ms))
        return TXBOX_SENT_BLOCKED;

    if (seen != topic->partition_count) {
        if (topic->placed > 0)
            return TXBOX_SENT_FULL;
        adopt(sink, topic, seen);
    }
    const txbox_numbering *numbering = sink->base.numbering;
    return numbering != NULL && txbox_numbering_must_be_saved(numbering) ? TXBOX_SENT_FULL
                                                                         : TXBOX_SENT_PENDING;
}

void txbox_kafka_place(txbox_kafka_parcel *parcel, int32_t partition)
{
    parcel->partition = partition;
    parcel->partition_count = parcel->topic->partition_count;
    parcel->topic->placed++;
}
