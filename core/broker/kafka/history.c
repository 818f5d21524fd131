#include "core/base/clock.h"
#include "core/base/memory.h"
#include "core/broker/kafka/group.h"
#include "core/broker/kafka/kafka.h"
#include "core/broker/kafka/peek.h"

/* A topic is whole only from where the partition that has lost the most begins. */
static txbox_code read_history(txbox_kafka_peeker *peeker, const char *topic,
                               txbox_history *history, txbox_error *err)
{
    int64_t oldest_us = INT64_MAX, whole_us = 0;
    int32_t count = txbox_kafka_partition_count(&peeker->client, topic);
    for (int32_t i = 0; i < count; i++) {
        txbox_kafka_peeked first = txbox_kafka_peek_oldest(&(txbox_kafka_peek){peeker, topic, i},
                                                           peeker->client.timeout_ms);
        if (first.kind != TXBOX_PEEKED_RECORD && first.kind != TXBOX_PEEKED_END)
            return txbox_error_set(err, TXBOX_TIMEOUT, "no answer for partition %d", i);
        int64_t first_us = txbox_wall_us();
        if (first.kind == TXBOX_PEEKED_RECORD) {
            first_us = MIN(MAX(first.timestamp_ms, 1), first_us / 1000) * 1000;
            oldest_us = MIN(oldest_us, first_us);
        }
        if (first.low > 0)
            whole_us = MAX(whole_us, first_us);
    }
    history->has_deleted = whole_us > 0;
    history->since_us = oldest_us == INT64_MAX ? 0 : MAX(oldest_us, whole_us);
    return TXBOX_OK;
}

txbox_code txbox_kafka_history(const txbox_settings *settings, const char *topic,
                               txbox_history *history, txbox_error *err)
{
    txbox_waker waker;
    txbox_waker_init(&waker);
    txbox_kafka_peeker peeker = {0};
    txbox_code rc = txbox_kafka_peeker_open(&peeker, settings, &waker, err);
    if (rc == TXBOX_OK)
        rc = txbox_kafka_client_connect(&peeker.client, err);
    if (rc == TXBOX_OK)
        rc = read_history(&peeker, topic, history, err);
    txbox_kafka_peeker_close(&peeker);
    txbox_waker_destroy(&waker);
    return rc;
}
