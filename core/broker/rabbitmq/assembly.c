#include "core/broker/rabbitmq/assembly.h"

#include "core/base/memory.h"
#include "core/base/timestamp.h"
#include "core/broker/rabbitmq/field.h"
#include "core/broker/rabbitmq/wire.h"
#include "core/broker/stamp.h"

/* The properties of a message, in their order on the wire. */
static const struct {
    amqp_flags_t flag;
    size_t width;       /* of a number, or of a string's size */
    const char *header; /* that a handler finds it under */
} properties[] = {
    {AMQP_BASIC_CONTENT_TYPE_FLAG, 1, TXBOX_HEADER_CONTENT_TYPE},
    {AMQP_BASIC_CONTENT_ENCODING_FLAG, 1, "content-encoding"},
    {AMQP_BASIC_HEADERS_FLAG, 4},
    {AMQP_BASIC_DELIVERY_MODE_FLAG, 1},
    {AMQP_BASIC_PRIORITY_FLAG, 1},
    {AMQP_BASIC_CORRELATION_ID_FLAG, 1, "correlation-id"},
    {AMQP_BASIC_REPLY_TO_FLAG, 1, "reply-to"},
    {AMQP_BASIC_EXPIRATION_FLAG, 1},
    {AMQP_BASIC_MESSAGE_ID_FLAG, 1},
    {AMQP_BASIC_TIMESTAMP_FLAG, 8},
    {AMQP_BASIC_TYPE_FLAG, 1},
    {AMQP_BASIC_USER_ID_FLAG, 1, "user-id"},
    {AMQP_BASIC_APP_ID_FLAG, 1, "app-id"},
};

static const amqp_flags_t NUMBERS =
    AMQP_BASIC_DELIVERY_MODE_FLAG | AMQP_BASIC_PRIORITY_FLAG | AMQP_BASIC_TIMESTAMP_FLAG;

/* A producer's clock may be in any unit, or wrong. What is past the year 9999 is left unknown. */
static void set_time(txbox_message *view, txbox_bytes number, uint64_t unit_us)
{
    uint64_t time = txbox_read_number(&(txbox_reader){number}, 8);
    if (view->published_at_us == 0 && time <= TXBOX_TIMESTAMP_MAX_US / unit_us)
        view->published_at_us = (int64_t)(time * unit_us);
}

/* The slot, and a quorum queue's count of deliveries, are no part of the message. */
static bool is_for_transport(txbox_bytes name, txbox_field field)
{
    txbox_bytes start = {name.data, MIN(name.size, strlen(TXBOX_HEADER_SLOT))};
    return field.kind != AMQP_FIELD_KIND_UTF8 && field.kind != AMQP_FIELD_KIND_VOID &&
           (txbox_bytes_are(start, TXBOX_HEADER_SLOT) ||
            txbox_bytes_are(name, "x-delivery-count") || txbox_bytes_are(name, "x-acquired-count"));
}

static void set_key(txbox_assembly *self, txbox_bytes key)
{
    txbox_buffer_clear(&self->key);
    txbox_buffer_add(&self->key, key.data, key.size);
    self->view.key = key.data != NULL ? txbox_buffer_bytes(&self->key) : key;
}

static void read_headers(txbox_assembly *self, txbox_bytes table)
{
    for (txbox_reader entries = {table}; entries.rest.size > 0;) {
        txbox_bytes name = txbox_read_string(&entries, 1);
        txbox_field field = txbox_field_read(&entries);
        if (txbox_bytes_are(name, TXBOX_HEADER_KEY))
            set_key(self, txbox_field_text(field, &self->text));
        else if (field.kind == AMQP_FIELD_KIND_I64 && txbox_bytes_are(name, TXBOX_HEADER_TIMESTAMP))
            set_time(&self->view, field.bytes, 1000);
        else if (field.kind == AMQP_FIELD_KIND_BOOLEAN &&
                 txbox_bytes_are(name, TXBOX_HEADER_NULL_PAYLOAD))
            self->is_null = txbox_read_number(&(txbox_reader){field.bytes}, 1) != 0;
        else if (txbox_bytes_are(name, TXBOX_STAMP_HEADER))
            self->stamp = field.bytes;
        else if (!is_for_transport(name, field))
            txbox_headers_add(&self->headers, name, txbox_field_text(field, &self->text));
    }
}

static void read_properties(txbox_assembly *self, txbox_reader *reader)
{
    uint64_t flags = txbox_read_number(reader, 2);
    txbox_bytes values[TXBOX_LENGTH(properties)] = {0};
    for (size_t i = 0; i < TXBOX_LENGTH(properties); i++) {
        amqp_flags_t flag = properties[i].flag;
        if (!(flags & flag))
            continue;
        values[i] = flag & NUMBERS ? txbox_read_bytes(reader, properties[i].width)
                                   : txbox_read_string(reader, properties[i].width);
        if (flag == AMQP_BASIC_HEADERS_FLAG)
            read_headers(self, values[i]);
        else if (flag == AMQP_BASIC_MESSAGE_ID_FLAG)
            self->view.id = values[i];
        else if (flag == AMQP_BASIC_TYPE_FLAG)
            self->view.type = values[i];
        else if (flag == AMQP_BASIC_TIMESTAMP_FLAG)
            set_time(&self->view, values[i], 1000000);
    }
    for (size_t i = 0; i < TXBOX_LENGTH(properties); i++) {
        const char *name = properties[i].header;
        if (name != NULL && values[i].data != NULL &&
            txbox_headers_find(txbox_buffer_bytes(&self->headers), name).data == NULL)
            txbox_headers_add(&self->headers, txbox_bytes_of(name), values[i]);
    }
    if (self->headers.size > 0)
        self->view.headers = txbox_buffer_bytes(&self->headers);
}

static void read_header_frame(txbox_assembly *self, txbox_bytes payload)
{
    txbox_buffer_add(&self->properties, payload.data, payload.size);
    txbox_reader reader = {txbox_buffer_bytes(&self->properties)};
    txbox_read_bytes(&reader, 4); /* class and weight */
    self->body_size = txbox_read_number(&reader, 8);
    read_properties(self, &reader);
}

void txbox_assembly_begin(txbox_assembly *assembly, amqp_bytes_t routing_key)
{
    txbox_buffer_clear(&assembly->topic);
    txbox_buffer_clear(&assembly->properties);
    txbox_buffer_clear(&assembly->headers);
    txbox_buffer_clear(&assembly->body);
    txbox_buffer_add(&assembly->topic, routing_key.bytes, routing_key.len);
    assembly->view = (txbox_message){.topic = txbox_buffer_bytes(&assembly->topic)};
    assembly->stamp = (txbox_bytes){0};
    assembly->is_null = false;
}

txbox_message *txbox_assembly_add(txbox_assembly *assembly, const txbox_frame *frame)
{
    txbox_bytes body = frame->payload;
    if (frame->type == AMQP_FRAME_HEADER) {
        read_header_frame(assembly, frame->payload);
        body = (txbox_bytes){assembly->is_null ? NULL : "", 0};
    } else if (body.size < assembly->body_size) {
        txbox_buffer_add(&assembly->body, body.data, body.size);
        body = txbox_buffer_bytes(&assembly->body);
    }
    if (body.size < assembly->body_size)
        return NULL;
    assembly->view.payload = body;
    txbox_message *msg = txbox_message_copy(&assembly->view);
    txbox_buffer_clear(&assembly->body);
    return msg;
}

void txbox_assembly_free(txbox_assembly *assembly)
{
    txbox_buffer_free(&assembly->topic);
    txbox_buffer_free(&assembly->properties);
    txbox_buffer_free(&assembly->headers);
    txbox_buffer_free(&assembly->key);
    txbox_buffer_free(&assembly->body);
    txbox_buffer_free(&assembly->text);
}
