#include "core/broker/kafka/record.h"

#include "core/base/clock.h"
#include "core/base/memory.h"
#include "core/base/timestamp.h"

#include <inttypes.h>
#include <stdio.h>

/* Kafka ages a record, and what it knows of its producer, by the record's timestamp, and may refuse
 * one that is far from its own clock. So a backlog or a replay is stamped with the time of sending,
 * and its time of publishing goes in this header, in milliseconds. */
#define PUBLISHED_AT "txbox-published-at"
enum { BACKDATE_MAX_MS = 60000 };

bool txbox_kafka_topic_is_valid(txbox_bytes name)
{
    for (size_t i = 0; i < name.size; i++) {
        char c = name.data[i];
        bool is_letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
        if (!is_letter && (c < '0' || c > '9') && c != '.' && c != '_' && c != '-')
            return false;
    }
    return name.size > 0 && name.size <= TXBOX_KAFKA_TOPIC_MAX && !txbox_bytes_are(name, ".") &&
           !txbox_bytes_are(name, "..");
}

static void add_header(rd_kafka_headers_t *headers, txbox_bytes name, txbox_bytes value)
{
    rd_kafka_header_add(headers, name.data, (ssize_t)name.size, value.data, (ssize_t)value.size);
}

/* Ours come last, because of two with one name, readers take the last. */
static rd_kafka_headers_t *headers_of(const txbox_message *msg)
{
    rd_kafka_headers_t *headers = rd_kafka_headers_new(4);
    txbox_header header;
    for (txbox_bytes rest = msg->headers; txbox_headers_next(&rest, &header);)
        if (!txbox_bytes_are(header.name, TXBOX_STAMP_HEADER))
            add_header(headers, header.name, header.value);
    if (msg->id.data != NULL)
        add_header(headers, txbox_bytes_of("id"), msg->id);
    if (msg->type.data != NULL)
        add_header(headers, txbox_bytes_of("type"), msg->type);
    return headers;
}

static int64_t timestamp_of(const txbox_message *msg, bool backdate, rd_kafka_headers_t *headers)
{
    int64_t now_ms = txbox_wall_us() / 1000, published_ms = msg->published_at_us / 1000;
    if (published_ms == 0)
        return now_ms;
    if (backdate && now_ms - published_ms <= BACKDATE_MAX_MS)
        return MIN(published_ms, now_ms);
    /* Printing showed in profiles, and a backlog has many messages to a millisecond. */
    static _Thread_local char text[24];
    static _Thread_local int64_t printed_ms;
    if (printed_ms != published_ms)
        snprintf(text, sizeof text, "%" PRId64, published_ms);
    printed_ms = published_ms;
    add_header(headers, txbox_bytes_of(PUBLISHED_AT), txbox_bytes_of(text));
    return now_ms;
}

rd_kafka_resp_err_t txbox_kafka_record_produce(rd_kafka_t *producer, rd_kafka_topic_t *topic,
                                               const txbox_message *msg, txbox_bytes stamp,
                                               bool backdate, void *opaque)
{
    rd_kafka_headers_t *headers = headers_of(msg);
    int64_t timestamp_ms = timestamp_of(msg, backdate, headers);
    if (stamp.data != NULL)
        add_header(headers, txbox_bytes_of(TXBOX_STAMP_HEADER), stamp);
    rd_kafka_resp_err_t code = rd_kafka_producev(
        producer, RD_KAFKA_V_RKT(topic), RD_KAFKA_V_KEY(msg->key.data, msg->key.size),
        RD_KAFKA_V_VALUE((void *)msg->payload.data, msg->payload.size), RD_KAFKA_V_HEADERS(headers),
        RD_KAFKA_V_TIMESTAMP(timestamp_ms), RD_KAFKA_V_OPAQUE(opaque), RD_KAFKA_V_END);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
        rd_kafka_headers_destroy(headers);
    return code;
}

/* Any producer can write any number, so one past the year 9999 counts as unknown. */
static int64_t to_microseconds(int64_t ms)
{
    return ms > 0 && ms <= TXBOX_TIMESTAMP_MAX_US / 1000 ? ms * 1000 : 0;
}

txbox_message *txbox_kafka_record_read(const rd_kafka_message_t *record, txbox_buffer *scratch,
                                       txbox_stamp *stamp)
{
    txbox_message view = {
        .topic = txbox_bytes_of(rd_kafka_topic_name(record->rkt)),
        .key = {record->key, record->key_len},
        .payload = {record->payload, record->len},
        .published_at_us = to_microseconds(rd_kafka_message_timestamp(record, NULL)),
    };
    rd_kafka_headers_t *headers;
    size_t count = rd_kafka_message_headers(record, &headers) ? 0 : rd_kafka_header_cnt(headers);
    txbox_buffer_clear(scratch);
    *stamp = (txbox_stamp){0};
    for (size_t i = 0; i < count; i++) {
        const char *name;
        const void *data;
        size_t size;
        rd_kafka_header_get_all(headers, i, &name, &data, &size);
        txbox_bytes value = {data, size};
        if (strcmp(name, "id") == 0)
            view.id = value;
        else if (strcmp(name, "type") == 0)
            view.type = value;
        else if (strcmp(name, TXBOX_STAMP_HEADER) == 0)
            *stamp = txbox_stamp_parse(value, txbox_stamp_check(view.topic, record->partition));
        else if (strcmp(name, PUBLISHED_AT) == 0 && data != NULL) /* librdkafka adds a NUL */
            view.published_at_us = to_microseconds(strtoll(data, NULL, 10));
        else
            txbox_headers_add(scratch, txbox_bytes_of(name), value);
    }
    if (scratch->size > 0)
        view.headers = txbox_buffer_bytes(scratch);
    return txbox_message_copy(&view);
}
