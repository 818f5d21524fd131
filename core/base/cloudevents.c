#include "core/base/cloudevents.h"

#include "core/base/memory.h"

#include <stdio.h>
#include <time.h>

enum { TIME_SIZE = 64 };

static txbox_bytes format_time(int64_t time_us, char text[TIME_SIZE])
{
    time_t seconds = time_us / 1000000;
    struct tm utc;
    if (time_us <= 0 || gmtime_r(&seconds, &utc) == NULL)
        return (txbox_bytes){0};
    size_t size = strftime(text, TIME_SIZE, "%Y-%m-%dT%H:%M:%S", &utc);
    snprintf(text + size, TIME_SIZE - size, ".%06dZ", (int)(time_us % 1000000));
    return txbox_bytes_of(text);
}

txbox_message *txbox_cloudevents_wrap(const txbox_message *msg, const char *prefix,
                                      const char *source)
{
    char time[TIME_SIZE];
    const struct {
        const char *name;
        txbox_bytes value;
    } attributes[] = {
        {"specversion", txbox_bytes_of("1.0")},
        {"id", msg->id},
        {"source", txbox_bytes_of(source)},
        {"type", msg->type.size > 0 ? msg->type : msg->topic}, /* an event must have one */
        {"time", format_time(msg->published_at_us, time)},
        {"partitionkey", msg->key},
        {"traceparent", txbox_headers_find(msg->headers, "traceparent")},
        {"tracestate", txbox_headers_find(msg->headers, "tracestate")},
    };

    txbox_buffer block = {0};
    txbox_buffer_add(&block, msg, sizeof *msg);
    if (msg->headers.size > 0)
        txbox_buffer_add(&block, msg->headers.data, msg->headers.size);
    for (size_t i = 0; i < TXBOX_LENGTH(attributes); i++) {
        char name[64];
        snprintf(name, sizeof name, "%s%s", prefix, attributes[i].name);
        if (attributes[i].value.size > 0 && txbox_headers_find(msg->headers, name).data == NULL)
            txbox_headers_add(&block, txbox_bytes_of(name), attributes[i].value);
    }
    txbox_message *event = (txbox_message *)block.data;
    event->headers = (txbox_bytes){block.data + sizeof *msg, block.size - sizeof *msg};
    return event;
}
