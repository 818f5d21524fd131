/* Reads AMQP's numbers and strings off untrusted bytes. Past the end it gives zeros and nothing. */
#pragma once

#include "core/base/bytes.h"

typedef struct {
    txbox_bytes rest;
} txbox_reader;

static inline txbox_bytes txbox_read_bytes(txbox_reader *reader, size_t size)
{
    if (size == 0 || size > reader->rest.size) {
        reader->rest.size = size == 0 ? reader->rest.size : 0;
        return (txbox_bytes){"", 0};
    }
    txbox_bytes bytes = {reader->rest.data, size};
    reader->rest = (txbox_bytes){bytes.data + size, reader->rest.size - size};
    return bytes;
}

/* Unsigned and big-endian, of `width` bytes. */
static inline uint64_t txbox_read_number(txbox_reader *reader, size_t width)
{
    txbox_bytes bytes = txbox_read_bytes(reader, width);
    uint64_t number = 0;
    for (size_t i = 0; i < bytes.size; i++)
        number = number << 8 | (uint8_t)bytes.data[i];
    return number;
}

/* Bytes that follow their own size, which takes `width` bytes. */
static inline txbox_bytes txbox_read_string(txbox_reader *reader, size_t width)
{
    return txbox_read_bytes(reader, txbox_read_number(reader, width));
}
