#include "core/broker/rabbitmq/bulletin.h"

#include "core/base/timestamp.h"
#include "core/broker/rabbitmq/wire.h"

#include <endian.h>

enum { FORMAT = 1, NUMBERS_SIZE = 1 + 4 * 8, ENTRY_SIZE_MAX = 1 + UINT8_MAX + NUMBERS_SIZE };

static void add_byte(txbox_buffer *body, size_t byte)
{
    txbox_buffer_add(body, &(uint8_t){(uint8_t)byte}, 1);
}

static void add_number(txbox_buffer *body, int64_t number)
{
    txbox_buffer_add(body, &(uint64_t){htobe64((uint64_t)number)}, 8);
}

bool txbox_bulletin_add(txbox_bulletin *bulletin, const txbox_announcement *announcement)
{
    txbox_buffer *body = &bulletin->body;
    txbox_bytes topic = announcement->topic;
    /* The route may have sent to Kafka before. */
    if (topic.size == 0 || topic.size > UINT8_MAX || announcement->stream > TXBOX_SLOTS)
        return true;
    if (body->size == 0) {
        add_byte(body, FORMAT);
        add_number(body, announcement->origin);
        add_number(body, announcement->announced_us);
    }
    size_t topic_size = txbox_bytes_equal(topic, bulletin->topic) ? 0 : topic.size;
    bulletin->topic = topic;
    add_byte(body, topic_size);
    txbox_buffer_add(body, topic.data, topic_size);
    add_byte(body, (size_t)announcement->stream);
    add_number(body, announcement->confirmed);
    add_number(body, announcement->run);
    add_number(body, announcement->previous);
    add_number(body, announcement->sent_us);
    return body->size + ENTRY_SIZE_MAX <= TXBOX_BULLETIN_SIZE_MAX;
}

/* A stream's numbers are near the time, too. -1 if it is out of range. */
static int64_t read_number(txbox_reader *body)
{
    uint64_t number = txbox_read_number(body, 8);
    return number <= TXBOX_TIMESTAMP_MAX_US ? (int64_t)number : -1;
}

bool txbox_bulletin_next(txbox_reader *body, txbox_announcement *announcement)
{
    txbox_announcement *a = announcement;
    if (a->origin == 0) {
        if (txbox_read_number(body, 1) != FORMAT)
            return false;
        a->origin = read_number(body);
        a->announced_us = read_number(body);
    }
    txbox_bytes topic = txbox_read_string(body, 1);
    if (topic.size > 0)
        a->topic = topic;
    if (body->rest.size < NUMBERS_SIZE)
        return false;
    a->stream = (int32_t)txbox_read_number(body, 1);
    a->confirmed = read_number(body);
    a->run = read_number(body);
    a->previous = read_number(body);
    a->sent_us = read_number(body);
    return a->origin > 0 && a->announced_us > 0 && a->topic.size > 0 && a->stream <= TXBOX_SLOTS &&
           a->previous >= 0 && a->previous < a->run && a->run <= a->confirmed && a->sent_us >= 0;
}
