/* What both lanes do alike. */
#include "core/broker/kafka/producer.h"

#include "core/broker/kafka/record.h"

/* Naming a partition that does not exist makes librdkafka fail the message at once. */
static int32_t choose_partition(const rd_kafka_topic_t *handle, const void *key, size_t key_size,
                                int32_t count, void *topic_opaque, void *opaque)
{
    (void)topic_opaque;
    const txbox_kafka_parcel *parcel = opaque;
    atomic_store_explicit(&parcel->topic->partitions_seen, count, memory_order_relaxed);
    if (parcel->partition != RD_KAFKA_PARTITION_UA)
        return parcel->partition;
    int32_t chosen =
        rd_kafka_msg_partitioner_murmur2_random(handle, key, key_size, count, NULL, NULL);
    bool fails = parcel->needs_leader && !rd_kafka_topic_partition_available(handle, chosen);
    return fails ? count : chosen;
}

txbox_code txbox_kafka_producer_start(txbox_kafka_sink *sink, txbox_kafka_client *client,
                                      txbox_kafka_role role, txbox_kafka_on_answer *on_answer,
                                      txbox_error *err)
{
    rd_kafka_conf_t *conf;
    if (txbox_kafka_config(&conf, &sink->settings, role, err) != TXBOX_OK)
        return err->code;
    rd_kafka_conf_set_dr_msg_cb(conf, on_answer);
    rd_kafka_topic_conf_set_partitioner_cb(rd_kafka_conf_get_default_topic_conf(conf),
                                           choose_partition);
    client->owner = sink;
    client->waker = &sink->waker;
    client->timeout_ms = sink->settings.broker_timeout_ms;
    return txbox_kafka_client_start(client, RD_KAFKA_PRODUCER, conf, err);
}

rd_kafka_resp_err_t txbox_kafka_produce(txbox_kafka_client *client, rd_kafka_topic_t **handle,
                                        txbox_kafka_parcel *parcel)
{
    if (*handle == NULL) {
        *handle = rd_kafka_topic_new(client->handle, parcel->topic->name, NULL);
        client->topic_count++;
    }
    if (*handle == NULL)
        return rd_kafka_last_error();
    parcel->is_backdated = !parcel->topic->refuses_backdating;
    return txbox_kafka_record_produce(client->handle, *handle, parcel->message,
                                      parcel->is_backdated, parcel);
}

void txbox_kafka_settle(txbox_kafka_sink *sink, txbox_kafka_parcel **list,
                        txbox_kafka_parcel *parcel, txbox_kafka_outcome outcome)
{
    parcel->outcome = outcome;
    sink->unreported_failures += outcome.verdict != TXBOX_SENT_STORED;
    DL_DELETE(*list, parcel);
    DL_APPEND(sink->settled, parcel);
}
