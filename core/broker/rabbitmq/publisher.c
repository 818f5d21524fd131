#include "core/broker/rabbitmq/publisher.h"

#include "core/base/memory.h"
#include "core/broker/stamp.h"

void txbox_put_preamble(char *header, size_t body_size)
{
    memcpy(header, &(uint32_t){htobe32(AMQP_BASIC_CLASS << 16)}, 4);
    memcpy(header + 4, &(uint64_t){htobe64(body_size)}, 8);
}

void txbox_add_content(txbox_link *link, uint16_t channel, txbox_bytes header, txbox_bytes body)
{
    txbox_link_add(link, AMQP_FRAME_HEADER, channel, header);
    for (size_t at = 0; at < body.size; at += link->payload_max) {
        txbox_bytes part = {body.data + at, MIN(link->payload_max, body.size - at)};
        txbox_link_add(link, AMQP_FRAME_BODY, channel, part);
    }
}

static const char *find_overlong(const txbox_message *msg)
{
    if (msg->topic.size > TXBOX_AMQP_NAME_MAX)
        return "topic";
    if (msg->id.size > TXBOX_AMQP_NAME_MAX)
        return "id";
    if (msg->type.size > TXBOX_AMQP_NAME_MAX)
        return "type";
    return NULL;
}

/* CC and BCC are routing keys to RabbitMQ. */
static bool is_reserved(txbox_bytes name)
{
    return txbox_bytes_are(name, TXBOX_HEADER_KEY) || txbox_bytes_are(name, "CC") ||
           txbox_bytes_are(name, "BCC");
}

static txbox_code check_names(const txbox_message *msg, txbox_error *err)
{
    const char *overlong = find_overlong(msg);
    txbox_bytes rest = msg->headers;
    for (txbox_header header; txbox_headers_next(&rest, &header);) {
        if (header.name.size > TXBOX_AMQP_NAME_MAX)
            overlong = "name of a header";
        if (is_reserved(header.name))
            return txbox_error_set(err, TXBOX_INVALID, "the header %.*s is reserved on RabbitMQ",
                                   (int)header.name.size, header.name.data);
    }
    if (overlong != NULL)
        return txbox_error_set(err, TXBOX_INVALID, "the %s is longer than RabbitMQ's %d bytes",
                               overlong, TXBOX_AMQP_NAME_MAX);
    return TXBOX_OK;
}

static void add_entry(txbox_buffer *entries, amqp_table_entry_t entry)
{
    txbox_buffer_add(entries, &entry, sizeof entry);
}

static amqp_table_t headers_of(txbox_publisher *self, const txbox_message *msg, txbox_bytes stamp)
{
    txbox_buffer *entries = &self->entries;
    txbox_buffer_clear(entries);
    if (msg->key.data != NULL) {
        self->slot = txbox_slot_header((size_t)txbox_slot_of(msg));
        add_entry(entries,
                  TXBOX_AMQP_ENTRY(TXBOX_HEADER_KEY, UTF8, .bytes = txbox_to_amqp(msg->key)));
        add_entry(entries, TXBOX_AMQP_TRUE(self->slot.text));
    }
    if (msg->payload.data == NULL)
        add_entry(entries, TXBOX_AMQP_TRUE(TXBOX_HEADER_NULL_PAYLOAD));
    if (msg->published_at_us > 0)
        add_entry(entries, TXBOX_AMQP_ENTRY(TXBOX_HEADER_TIMESTAMP, I64,
                                            .i64 = msg->published_at_us / 1000));
    if (stamp.data != NULL)
        add_entry(entries,
                  TXBOX_AMQP_ENTRY(TXBOX_STAMP_HEADER, UTF8, .bytes = txbox_to_amqp(stamp)));
    txbox_bytes rest = msg->headers;
    for (txbox_header header; txbox_headers_next(&rest, &header);) {
        if (txbox_bytes_are(header.name, TXBOX_STAMP_HEADER)) /* version 0.1 let one be published */
            continue;
        uint8_t kind = header.value.data != NULL ? AMQP_FIELD_KIND_UTF8 : AMQP_FIELD_KIND_VOID;
        add_entry(entries, (amqp_table_entry_t){txbox_to_amqp(header.name),
                                                {kind, {.bytes = txbox_to_amqp(header.value)}}});
    }
    return (amqp_table_t){(int)(entries->size / sizeof(amqp_table_entry_t)), (void *)entries->data};
}

static amqp_flags_t flag_if(bool is_present, amqp_flags_t flag)
{
    return is_present ? flag : 0;
}

/* The header frame's payload; absent if it does not fit a frame. */
static txbox_bytes encode_properties(txbox_publisher *self, const txbox_message *msg,
                                     txbox_bytes stamp, size_t limit)
{
    txbox_bytes content_type = txbox_headers_find(msg->headers, TXBOX_HEADER_CONTENT_TYPE);
    amqp_basic_properties_t properties = {
        ._flags = AMQP_BASIC_DELIVERY_MODE_FLAG | AMQP_BASIC_HEADERS_FLAG |
                  flag_if(msg->id.data != NULL, AMQP_BASIC_MESSAGE_ID_FLAG) |
                  flag_if(msg->type.data != NULL, AMQP_BASIC_TYPE_FLAG) |
                  flag_if(msg->published_at_us > 0, AMQP_BASIC_TIMESTAMP_FLAG) |
                  flag_if(content_type.data != NULL && content_type.size <= TXBOX_AMQP_NAME_MAX,
                          AMQP_BASIC_CONTENT_TYPE_FLAG),
        .delivery_mode = AMQP_DELIVERY_PERSISTENT,
        .headers = headers_of(self, msg, stamp),
        .message_id = txbox_to_amqp(msg->id),
        .type = txbox_to_amqp(msg->type),
        .timestamp = (uint64_t)(msg->published_at_us / 1000000),
        .content_type = txbox_to_amqp(content_type),
    };
    txbox_put_preamble(self->properties, msg->payload.size);
    amqp_bytes_t space = {limit - TXBOX_PREAMBLE_SIZE, self->properties + TXBOX_PREAMBLE_SIZE};
    int size = amqp_encode_properties(AMQP_BASIC_CLASS, &properties, space);
    return size < 0 ? (txbox_bytes){0}
                    : (txbox_bytes){self->properties, TXBOX_PREAMBLE_SIZE + (size_t)size};
}

const char *txbox_publisher_add(txbox_publisher *publisher, txbox_link *link,
                                const txbox_message *msg, txbox_bytes stamp, txbox_error *err)
{
    if (check_names(msg, err) != TXBOX_OK)
        return "invalid";
    txbox_bytes properties = encode_properties(publisher, msg, stamp, link->payload_max);
    if (properties.data == NULL) {
        txbox_error_set(err, TXBOX_INVALID, "the key and headers exceed a frame of %zu bytes",
                        link->payload_max);
        return "too_large";
    }

    txbox_link_send(link, publisher->channel, BASIC_PUBLISH, basic_publish,
                    .exchange = amqp_cstring_bytes(publisher->exchange),
                    .routing_key = txbox_to_amqp(msg->topic), .mandatory = publisher->mandatory);
    txbox_add_content(link, publisher->channel, properties, msg->payload);
    return NULL;
}
