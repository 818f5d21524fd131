/* rabbitmq-c, which serves as the AMQP codec. Its sockets are not used: see link.h. */
#pragma once

#include "core/base/bytes.h"

#if __has_include(<rabbitmq-c/amqp.h>)
#include <rabbitmq-c/amqp.h>
#else
#include <amqp.h>
#endif

/* The longest name, routing key, message id or type. */
enum { TXBOX_AMQP_NAME_MAX = 255 };

static inline amqp_bytes_t txbox_to_amqp(txbox_bytes bytes)
{
    return (amqp_bytes_t){bytes.size, (void *)bytes.data};
}

static inline txbox_bytes txbox_from_amqp(amqp_bytes_t bytes)
{
    return (txbox_bytes){bytes.bytes != NULL ? bytes.bytes : "", bytes.len};
}

/* Initialisers for a table's entries. */
#define TXBOX_AMQP_ENTRY(name, kind, ...) \
    ((amqp_table_entry_t){amqp_cstring_bytes(name), {AMQP_FIELD_KIND_##kind, {__VA_ARGS__}}})
#define TXBOX_AMQP_TEXT(name, text) TXBOX_AMQP_ENTRY(name, UTF8, .bytes = amqp_cstring_bytes(text))
#define TXBOX_AMQP_TRUE(name) TXBOX_AMQP_ENTRY(name, BOOLEAN, .boolean = 1)
#define TXBOX_AMQP_TABLE(entries) ((amqp_table_t){sizeof(entries) / sizeof *(entries), entries})
