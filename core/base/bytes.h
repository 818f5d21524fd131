/* A borrowed run of bytes, and a growing buffer. */
#pragma once

#include "txbox/value.h"

#include <string.h>

/* `data` is NULL for an absent value, which differs from an empty one. */
typedef struct {
    const char *data;
    size_t size;
} txbox_bytes;

static inline txbox_bytes txbox_bytes_of(const char *text)
{
    return (txbox_bytes){text, text ? strlen(text) : 0};
}

static inline bool txbox_bytes_equal(txbox_bytes a, txbox_bytes b)
{
    if (a.data == NULL || b.data == NULL)
        return a.data == b.data;
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

static inline bool txbox_bytes_are(txbox_bytes bytes, const char *text)
{
    return txbox_bytes_equal(bytes, txbox_bytes_of(text));
}

static inline txbox_value txbox_bytes_value(txbox_bytes bytes)
{
    return txbox_bytea(bytes.data, bytes.size);
}

/* Starts as {0}. After any append, `data` is followed by a NUL. */
typedef struct {
    char *data;
    size_t size;
    size_t capacity;
} txbox_buffer;

void txbox_buffer_add(txbox_buffer *buffer, const void *data, size_t size);
void txbox_buffer_printf(txbox_buffer *buffer, const char *format, ...) TXBOX_PRINTF(2);

/* Appends four bytes, most significant first. */
void txbox_buffer_add_u32(txbox_buffer *buffer, uint32_t number);

/* For a buffer used as a queue: drops the `taken` bytes at its front, and zeroes `taken`, once
 * they are the larger part. That keeps the copying linear. */
void txbox_buffer_drop(txbox_buffer *buffer, size_t *taken);

/* Empties it for reuse. Memory taken by an unusually large content is given back. */
void txbox_buffer_clear(txbox_buffer *buffer);
void txbox_buffer_free(txbox_buffer *buffer);

static inline txbox_bytes txbox_buffer_bytes(const txbox_buffer *buffer)
{
    return (txbox_bytes){buffer->data, buffer->size};
}
