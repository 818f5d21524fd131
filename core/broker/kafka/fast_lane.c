/* The lane in which nothing overtakes a failure.
 *
 * - The client is idempotent, so the broker takes a partition's batches only in sequence.
 * - It is gapless and has no message timeout, so it stops for good at a refusal. Otherwise it
 *   would renumber what follows and carry on.
 * - A broker that does not know a producer takes any sequence number. It would store a second batch
 *   after failing the first, and librdkafka would then report both as stored. So a partition's
 *   first message goes alone, as a scout, and the rest are held until it is stored.
 * - Stored means an offset past the partition's last. An answer with any other is a guess by
 *   librdkafka, or a broker that took the batch for a repeat.
 *
 * After any failure the client gets no more messages, and a new one replaces it. */
#include "core/broker/kafka/producer.h"

#include "core/base/log.h"
#include "core/base/memory.h"

enum {
    /* How long a broker is trusted to remember the producer. Its default is a day. */
    REMEMBERED_MS = 30000,
    STALL_MS = 3000,
    /* For answers that are on their way: each one saves a duplicate. */
    RETIRE_GRACE_MS = 250,
};

static void retire(txbox_kafka_sink *sink)
{
    if (sink->fast.retire_by_ms == 0)
        sink->fast.retire_by_ms = sink->now_ms + RETIRE_GRACE_MS;
}

static void blame(txbox_kafka_sink *sink, txbox_kafka_topic *topic, const char *why)
{
    if (!topic->is_careful)
        txbox_log(TXBOX_LOG_DEBUG, "kafka.careful", NULL, "topic %s: %s", topic->name, why);
    txbox_kafka_careful_admit(sink, topic);
    retire(sink);
}

/* Once the client has stopped, the messages that it drops are not at fault. */
static void fail(txbox_kafka_sink *sink, txbox_kafka_topic *topic, rd_kafka_resp_err_t code)
{
    if (code == RD_KAFKA_RESP_ERR__PURGE_QUEUE || code == RD_KAFKA_RESP_ERR__FATAL)
        retire(sink);
    else
        blame(sink, topic, rd_kafka_err2str(code));
}

static void learn_partitions(txbox_kafka_topic *topic)
{
    topic->partition_count = topic->partitions_seen;
    topic->partitions = txbox_alloc((size_t)topic->partition_count, sizeof *topic->partitions);
}

static void on_answer(rd_kafka_t *handle, const rd_kafka_message_t *answer, void *client)
{
    (void)handle;
    txbox_kafka_sink *sink = ((txbox_kafka_client *)client)->owner;
    txbox_kafka_parcel *parcel = answer->_private;
    txbox_kafka_topic *topic = parcel->topic;
    sink->fast.unanswered--;
    if (answer->err != RD_KAFKA_RESP_ERR_NO_ERROR) {
        if (parcel->partition != RD_KAFKA_PARTITION_UA)
            topic->partitions[parcel->partition].failed = true;
        fail(sink, topic, answer->err);
        return;
    }
    if (topic->partition_count == 0)
        learn_partitions(topic);
    if (answer->partition >= topic->partition_count) {
        retire(sink);
        return;
    }

    txbox_kafka_partition *partition = &topic->partitions[answer->partition];
    partition->failed |= answer->offset < partition->next_offset;
    if (partition->failed) {
        blame(sink, topic, "an offset is out of sequence");
        return;
    }
    sink->fast.may_release |= partition->scouting || topic->scouting;
    topic->scouting = false;
    *partition =
        (txbox_kafka_partition){.stored_ms = sink->now_ms, .next_offset = answer->offset + 1};
    txbox_kafka_settle(sink, &sink->fast.parcels, parcel, (txbox_kafka_outcome){TXBOX_SENT_STORED});
}

/* Keyless messages of one round share a partition, which makes for larger batches. */
static int32_t partition_for(const txbox_kafka_sink *sink, const txbox_kafka_parcel *parcel)
{
    txbox_bytes key = parcel->message.key;
    if (key.data == NULL)
        key = (txbox_bytes){(const char *)&sink->round, sizeof sink->round};
    return rd_kafka_msg_partitioner_murmur2(NULL, key.data, key.size,
                                            parcel->topic->partition_count, NULL, NULL);
}

/* False while a scout is out ahead of it. It may become the scout itself. */
static bool take_turn(const txbox_kafka_sink *sink, txbox_kafka_parcel *parcel)
{
    txbox_kafka_topic *topic = parcel->topic;
    if (topic->scouting)
        return false;
    if (topic->partition_count == 0) {
        topic->scouting = true;
        return true;
    }
    if (parcel->partition == RD_KAFKA_PARTITION_UA)
        parcel->partition = partition_for(sink, parcel);
    txbox_kafka_partition *partition = &topic->partitions[parcel->partition];
    if (partition->scouting)
        return false;
    partition->scouting =
        partition->stored_ms == 0 || sink->now_ms - partition->stored_ms > REMEMBERED_MS;
    return true;
}

static void hand_over(txbox_kafka_sink *sink, txbox_kafka_parcel *parcel)
{
    txbox_kafka_topic *topic = parcel->topic;
    parcel->sent_ms = sink->now_ms;
    rd_kafka_resp_err_t code = txbox_kafka_produce(&sink->fast.client, &topic->fast, parcel);
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR)
        sink->fast.unanswered++;
    else
        fail(sink, topic, code);
    /* New partitions move keys, so what is pending must not be followed. */
    if (topic->partition_count != 0 && topic->partition_count != topic->partitions_seen)
        retire(sink);
}

void txbox_kafka_fast_send(txbox_kafka_sink *sink, txbox_kafka_parcel *parcel)
{
    DL_APPEND(sink->fast.parcels, parcel);
    parcel->is_held = !take_turn(sink, parcel);
    if (parcel->is_held)
        sink->fast.held++;
    else
        hand_over(sink, parcel);
}

static void release_held(txbox_kafka_sink *sink)
{
    sink->fast.may_release = false;
    for (txbox_kafka_parcel *parcel = sink->fast.parcels;
         parcel != NULL && sink->fast.held > 0 && sink->fast.retire_by_ms == 0;
         parcel = parcel->next) {
        if (parcel->is_held && take_turn(sink, parcel)) {
            parcel->is_held = false;
            sink->fast.held--;
            hand_over(sink, parcel);
        }
    }
}

/* A partition with no leader, or too few replicas, gives no error here: only silence. */
static void notice_stall(txbox_kafka_sink *sink)
{
    const txbox_kafka_parcel *oldest = sink->fast.parcels;
    if (oldest == NULL || oldest->is_held)
        return;
    int64_t since_ms = oldest->sent_ms;
    if (oldest->partition != RD_KAFKA_PARTITION_UA)
        since_ms = MAX(since_ms, oldest->topic->partitions[oldest->partition].stored_ms);
    /* If the whole cluster is silent, the client's own check will say so. */
    int64_t stall_ms = MIN(STALL_MS, sink->settings.broker_timeout_ms / 3);
    if (sink->now_ms - since_ms > stall_ms / 2)
        txbox_kafka_client_probe(&sink->fast.client);
    if (sink->fast.client.answered_ms - since_ms > stall_ms)
        blame(sink, oldest->topic, "no answer");
}

txbox_code txbox_kafka_fast_serve(txbox_kafka_sink *sink, txbox_error *err)
{
    rd_kafka_poll(sink->fast.client.handle, 0);
    if (rd_kafka_fatal_error(sink->fast.client.handle, NULL, 0) != RD_KAFKA_RESP_ERR_NO_ERROR)
        retire(sink);
    if (txbox_kafka_client_check(&sink->fast.client, err) != TXBOX_OK)
        return err->code;
    if (sink->fast.may_release)
        release_held(sink);
    notice_stall(sink);

    if (sink->fast.retire_by_ms == 0 ||
        (sink->fast.unanswered > 0 && sink->now_ms < sink->fast.retire_by_ms))
        return TXBOX_OK;
    txbox_kafka_fast_stop(sink);
    return txbox_kafka_fast_start(sink, err);
}

txbox_code txbox_kafka_fast_start(txbox_kafka_sink *sink, txbox_error *err)
{
    return txbox_kafka_producer_start(sink, &sink->fast.client, TXBOX_KAFKA_FAST_PRODUCER,
                                      on_answer, err);
}

void txbox_kafka_fast_stop(txbox_kafka_sink *sink)
{
    for (txbox_kafka_topic *topic = sink->topics; topic != NULL; topic = topic->hh.next) {
        if (topic->fast != NULL)
            rd_kafka_topic_destroy(topic->fast);
        free(topic->partitions);
        topic->fast = NULL;
        topic->partitions = NULL;
        topic->partition_count = 0;
        topic->scouting = false;
    }
    txbox_kafka_client_stop(&sink->fast.client);
    while (sink->fast.parcels != NULL)
        txbox_kafka_settle(sink, &sink->fast.parcels, sink->fast.parcels,
                           (txbox_kafka_outcome){TXBOX_SENT_UNKNOWN});
    sink->fast.held = sink->fast.unanswered = 0;
    sink->fast.retire_by_ms = 0;
}
