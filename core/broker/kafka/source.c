/* The source: one member of a consumer group.
 *
 * Records go to a queue of their own, apart from the group's events. So a caller with no room
 * still takes part in rebalances, and fetching stops by itself once that queue is full. */
#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/base/memory.h"
#include "core/base/metrics.h"
#include "core/broker/kafka/assignment.h"
#include "core/broker/kafka/client.h"
#include "core/broker/kafka/kafka.h"
#include "core/broker/kafka/record.h"

#include <poll.h>

enum {
    POLL_BYTES_MAX = 4 * 1024 * 1024,
    /* Well under what fills the queue of records. */
    NUDGE_RECORDS = 2000,
    NUDGE_BYTES = 1024 * 1024,
    LEAVE_WAIT_MS = 5000,
    TICK_US = 100000,
};

typedef struct {
    txbox_source base;
    txbox_subscription subscription;
    txbox_waker waker;
    txbox_kafka_client client;
    rd_kafka_queue_t *events, *records;
    txbox_kafka_assignment assignment;
    bool must_store, is_closing;
    size_t records_since_nudge, bytes_since_nudge;
    txbox_buffer scratch;
    txbox_error failure; /* TXBOX_OK until the source is of no more use */
} kafka_source;

static void store_offsets(kafka_source *source)
{
    if (source->must_store)
        txbox_kafka_assignment_store(&source->assignment, source->client.handle);
    source->must_store = false;
}

static void take_partitions(kafka_source *source, const rd_kafka_topic_partition_list_t *partitions)
{
    txbox_kafka_assignment_begin(&source->assignment, partitions);
    for (int i = 0; i < partitions->cnt; i++) {
        rd_kafka_queue_t *queue = rd_kafka_queue_get_partition(
            source->client.handle, partitions->elems[i].topic, partitions->elems[i].partition);
        rd_kafka_queue_forward(queue, source->records);
        rd_kafka_queue_destroy(queue);
    }
    txbox_log(TXBOX_LOG_INFO, "kafka.assigned",
              &(txbox_log_context){.consumer = source->subscription.consumer},
              "reading %d partition%s", partitions->cnt, partitions->cnt == 1 ? "" : "s");
}

static void give_up_partitions(kafka_source *source)
{
    if (source->subscription.on_revoke != NULL && !source->is_closing)
        source->subscription.on_revoke(source->subscription.user);
    store_offsets(source);
    txbox_kafka_assignment_end(&source->assignment);
}

static void on_rebalance(rd_kafka_t *handle, rd_kafka_resp_err_t event,
                         rd_kafka_topic_partition_list_t *partitions, void *client)
{
    kafka_source *source = ((txbox_kafka_client *)client)->owner;
    bool assigned = event == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS && !source->is_closing;
    if (assigned)
        take_partitions(source, partitions);
    else
        give_up_partitions(source);
    rd_kafka_resp_err_t code = rd_kafka_assign(handle, assigned ? partitions : NULL);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
        txbox_error_set(&source->failure, TXBOX_UNAVAILABLE, "Kafka: rebalance: %s",
                        rd_kafka_err2str(code));
}

/* After some errors librdkafka skips the records that it could not read, so only those known to
 * be harmless let the source go on. */
static void note_error(kafka_source *source, const rd_kafka_message_t *error)
{
    switch (error->err) {
    case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
    case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
    case RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION:
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR__MAX_POLL_EXCEEDED:
        txbox_log(TXBOX_LOG_WARN, "kafka.waiting",
                  &(txbox_log_context){.consumer = source->subscription.consumer}, "%s",
                  rd_kafka_message_errstr(error));
        break;
    default:
        txbox_error_set(&source->failure, TXBOX_UNAVAILABLE, "Kafka: %s",
                        rd_kafka_message_errstr(error));
    }
}

static void serve_events(kafka_source *source)
{
    rd_kafka_poll(source->client.handle, 0);
    do {
        rd_kafka_message_t *error = rd_kafka_consumer_poll(source->client.handle, 0);
        if (error != NULL) {
            note_error(source, error);
            rd_kafka_message_destroy(error);
        }
    } while (rd_kafka_queue_length(source->events) > 0);
}

/* Before 2.2, a fetcher that found the queue full sleeps for up to a second. Setting the login to
 * what it already is is the one call that wakes it and changes nothing. */
static void nudge_fetchers(kafka_source *source)
{
    if (txbox_kafka_library_is(2, 2, 0) ||
        (source->records_since_nudge < NUDGE_RECORDS && source->bytes_since_nudge < NUDGE_BYTES))
        return;
    source->records_since_nudge = source->bytes_since_nudge = 0;
    char *user = txbox_kafka_property(source->client.handle, "sasl.username");
    char *password = txbox_kafka_property(source->client.handle, "sasl.password");
    rd_kafka_error_destroy(rd_kafka_sasl_set_credentials(source->client.handle, user, password));
    free(user);
    free(password);
}

/* False if the record is only a notice. */
static bool deliver(kafka_source *source, const rd_kafka_message_t *record, txbox_delivery *out)
{
    if (record->err != RD_KAFKA_RESP_ERR_NO_ERROR &&
        record->err != RD_KAFKA_RESP_ERR__PARTITION_EOF) {
        note_error(source, record);
        return false;
    }
    int stream = txbox_kafka_assignment_find(&source->assignment, record);
    if (stream < 0)
        return false;
    txbox_kafka_offsets *offsets = &source->assignment.offsets[stream];
    if (record->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) {
        offsets->read_to = record->offset; /* past any transaction markers */
        source->must_store = true;
        return false;
    }
    int64_t ticket = txbox_kafka_offsets_deliver(offsets, record->offset);
    *out = (txbox_delivery){.receipt = {source->assignment.generation, (uint32_t)stream, ticket},
                            .partition = record->partition,
                            .offset = record->offset,
                            .stream = record->partition};
    out->message = txbox_kafka_record_read(record, &source->scratch, &out->stamp);
    return true;
}

static size_t take_records(kafka_source *source, txbox_delivery *deliveries, size_t capacity)
{
    size_t count = 0, bytes = 0;
    while (count < capacity && bytes < POLL_BYTES_MAX && source->failure.code == TXBOX_OK) {
        rd_kafka_message_t *record = rd_kafka_consume_queue(source->records, 0);
        if (record == NULL)
            break;
        if (deliver(source, record, &deliveries[count]))
            bytes += txbox_message_size(deliveries[count++].message);
        rd_kafka_message_destroy(record);
    }
    source->records_since_nudge += count;
    source->bytes_since_nudge += bytes;
    nudge_fetchers(source);
    return count;
}

/* True if the caller's waker ended the wait. */
static bool sleep_us(const kafka_source *source, int64_t wait_us)
{
    const txbox_waker *callers = source->subscription.waker;
    struct pollfd fds[] = {{source->waker.fd, POLLIN}, {callers ? callers->fd : -1, POLLIN}};
    struct timespec wait = txbox_timespec(MIN(wait_us, TICK_US));
    ppoll(fds, TXBOX_LENGTH(fds), &wait, NULL);
    if (fds[0].revents != 0)
        txbox_waker_sleep_us(&source->waker, 0);
    return fds[1].revents != 0 && txbox_waker_sleep_us(callers, 0);
}

static txbox_code source_poll(txbox_source *base, int64_t wait_us, txbox_delivery *deliveries,
                              size_t capacity, size_t *count, txbox_error *err)
{
    kafka_source *source = (kafka_source *)base;
    int64_t deadline_us = txbox_now_us() + wait_us, left_us;
    do {
        store_offsets(source);
        serve_events(source);
        if (source->failure.code == TXBOX_OK)
            txbox_kafka_client_check(&source->client, &source->failure);
        *count = take_records(source, deliveries, capacity);
        if (*count == 0 && source->failure.code != TXBOX_OK) {
            *err = source->failure;
            return err->code;
        }
        left_us = deadline_us - txbox_now_us();
    } while (*count == 0 && !sleep_us(source, left_us) && left_us > 0);
    return TXBOX_OK;
}

static void source_ack(txbox_source *base, txbox_receipt receipt)
{
    kafka_source *source = (kafka_source *)base;
    if (receipt.generation == 0 || receipt.generation != source->assignment.generation)
        return;
    txbox_kafka_offsets_ack(&source->assignment.offsets[receipt.stream], receipt.position);
    source->must_store = true;
}

static int64_t source_backlog(txbox_source *base)
{
    kafka_source *source = (kafka_source *)base;
    return txbox_kafka_assignment_backlog(&source->assignment, source->client.handle);
}

static void leave_group(kafka_source *source)
{
    rd_kafka_t *handle = source->client.handle;
    source->is_closing = true;
    store_offsets(source);
    rd_kafka_error_t *error = rd_kafka_consumer_close_queue(handle, source->events);
    int64_t deadline_ms = txbox_now_ms() + MIN(source->client.timeout_ms, LEAVE_WAIT_MS);
    while (error == NULL && !rd_kafka_consumer_closed(handle) && txbox_now_ms() < deadline_ms) {
        serve_events(source);
        txbox_waker_sleep_us(&source->waker, 1000);
    }
    rd_kafka_error_destroy(error);
}

static void source_close(txbox_source *base)
{
    kafka_source *source = (kafka_source *)base;
    if (source->events != NULL) {
        leave_group(source);
        rd_kafka_queue_destroy(source->records);
        rd_kafka_queue_destroy(source->events);
    }
    txbox_kafka_assignment_end(&source->assignment);
    txbox_kafka_client_stop(&source->client);
    txbox_waker_destroy(&source->waker);
    txbox_buffer_free(&source->scratch);
    free(source);
}

static txbox_code start_client(kafka_source *source, const txbox_settings *settings,
                               txbox_error *err)
{
    for (size_t i = 0; i < source->subscription.topic_count; i++)
        if (!txbox_kafka_topic_is_valid(txbox_bytes_of(source->subscription.topics[i])))
            return txbox_error_set(err, TXBOX_INVALID, "topic \"%s\": " TXBOX_KAFKA_TOPIC_RULE,
                                   source->subscription.topics[i]);
    rd_kafka_conf_t *conf;
    if (txbox_kafka_config(&conf, settings, TXBOX_KAFKA_CONSUMER, err) != TXBOX_OK)
        return err->code;
    rd_kafka_conf_set(conf, "group.id", source->subscription.consumer, NULL, 0);
    rd_kafka_conf_set_rebalance_cb(conf, on_rebalance);
    source->client.owner = source;
    source->client.waker = &source->waker;
    source->client.timeout_ms = settings->broker_timeout_ms;
    return txbox_kafka_client_start(&source->client, RD_KAFKA_CONSUMER, conf, err);
}

static txbox_code subscribe(kafka_source *source, txbox_error *err)
{
    source->events = rd_kafka_queue_get_consumer(source->client.handle);
    if (source->events == NULL)
        return txbox_error_set(err, TXBOX_INVALID, "a consumer needs a name");
    source->records = rd_kafka_queue_new(source->client.handle);
    txbox_kafka_queue_wakes(source->events, &source->waker);
    txbox_kafka_queue_wakes(source->records, &source->waker);

    rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(1);
    for (size_t i = 0; i < source->subscription.topic_count; i++)
        if (!rd_kafka_topic_partition_list_find(topics, source->subscription.topics[i], -1))
            rd_kafka_topic_partition_list_add(topics, source->subscription.topics[i], -1);
    rd_kafka_resp_err_t code = rd_kafka_subscribe(source->client.handle, topics);
    rd_kafka_topic_partition_list_destroy(topics);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
        return txbox_error_set(err, TXBOX_INVALID, "Kafka: subscribe: %s", rd_kafka_err2str(code));
    return TXBOX_OK;
}

txbox_code txbox_kafka_source_open(txbox_source **out, const txbox_settings *settings,
                                   const txbox_subscription *subscription, txbox_error *err)
{
    static const txbox_source_ops ops = {source_poll, source_ack, source_backlog, source_close};
    kafka_source *source = txbox_alloc(1, sizeof *source);
    source->base.ops = &ops;
    source->subscription = *subscription;
    txbox_waker_init(&source->waker);
    /* An alert on an increase needs the zero before it. */
    txbox_series_add(txbox_series_of(kafka_offset_resets_total, subscription->consumer), 0);

    txbox_code rc = start_client(source, settings, err);
    if (rc == TXBOX_OK)
        rc = txbox_kafka_client_connect(&source->client, err);
    if (rc == TXBOX_OK)
        rc = subscribe(source, err);
    if (rc == TXBOX_OK)
        *out = &source->base;
    else
        source_close(&source->base);
    return rc;
}
