#include "core/base/bytes.h"

#include "core/base/memory.h"

#include <arpa/inet.h>
#include <stdarg.h>
#include <stdio.h>

enum { FIRST_CAPACITY = 64, KEPT_CAPACITY = 1024 * 1024 };

/* Adds `size` unwritten bytes, and returns them. */
static char *extend(txbox_buffer *buffer, size_t size)
{
    size_t needed = buffer->size + size + 1;
    if (buffer->data == NULL || needed > buffer->capacity) {
        buffer->capacity = MAX(needed, MAX(buffer->capacity * 2, FIRST_CAPACITY));
        buffer->data = txbox_realloc(buffer->data, buffer->capacity, 1);
    }
    char *added = buffer->data + buffer->size;
    buffer->size += size;
    added[size] = '\0';
    return added;
}

void txbox_buffer_add(txbox_buffer *buffer, const void *data, size_t size)
{
    char *added = extend(buffer, size);
    if (size > 0)
        memcpy(added, data, size);
}

void txbox_buffer_printf(txbox_buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (size < 0)
        return;

    va_start(arguments, format);
    vsnprintf(extend(buffer, (size_t)size), (size_t)size + 1, format, arguments);
    va_end(arguments);
}

void txbox_buffer_add_u32(txbox_buffer *buffer, uint32_t number)
{
    uint32_t big_endian = htonl(number);
    txbox_buffer_add(buffer, &big_endian, sizeof big_endian);
}

void txbox_buffer_clear(txbox_buffer *buffer)
{
    if (buffer->capacity > KEPT_CAPACITY)
        txbox_buffer_free(buffer);
    buffer->size = 0;
    if (buffer->data != NULL)
        buffer->data[0] = '\0';
}

void txbox_buffer_drop(txbox_buffer *buffer, size_t *taken)
{
    size_t left = buffer->size - *taken;
    if (*taken == 0 || *taken < left)
        return;
    memmove(buffer->data, buffer->data + *taken, left);
    buffer->size = left;
    *taken = 0;
    buffer->data[left] = '\0';
    if (left == 0)
        txbox_buffer_clear(buffer);
}

void txbox_buffer_free(txbox_buffer *buffer)
{
    free(buffer->data);
    *buffer = (txbox_buffer){0};
}
