#include "core/store/params.h"

#include <assert.h>
#include <endian.h>
#include <stdio.h>
#include <stdlib.h>

enum { BYTEA_OID = 17, BIGINT_OID = 20, TEXT_OID = 25, BINARY = 1 };

/* An array's value is bytes to libpq, but its type must be left to the statement. */
enum { UNTYPED = 1 };

static const char *print_double(char *digits, size_t capacity, double real)
{
    /* The shortest that reads back the same, so that 0.1 reaches a numeric column as 0.1. */
    for (int precision = 15; precision <= 17; precision++) {
        snprintf(digits, capacity, "%.*g", precision, real);
        if (strtod(digits, NULL) == real)
            break;
    }
    char *comma = strchr(digits, ','); /* the program's locale may use one */
    if (comma != NULL)
        *comma = '.';
    return digits;
}

/* Not printf, which showed in profiles: every message has several numbers. */
static const char *print_integer(char digits[TXBOX_DIGITS_SIZE], uint64_t number, bool is_negative)
{
    char *first = &digits[TXBOX_DIGITS_SIZE - 1];
    *first = '\0';
    number = is_negative ? -number : number;
    do
        *--first = (char)('0' + number % 10);
    while ((number /= 10) != 0);
    if (is_negative)
        *--first = '-';
    return first;
}

const char *txbox_value_as_text(const txbox_value *value, char digits[TXBOX_DIGITS_SIZE])
{
    switch (value->kind) {
    case TXBOX_VALUE_INT:
    case TXBOX_VALUE_UINT:
        return print_integer(digits, (uint64_t)value->integer,
                             value->kind == TXBOX_VALUE_INT && value->integer < 0);
    case TXBOX_VALUE_DOUBLE:
        return print_double(digits, TXBOX_DIGITS_SIZE, value->real);
    case TXBOX_VALUE_BOOL:
        return value->integer ? "true" : "false";
    default:
        return value->data;
    }
}

void txbox_params_fill(txbox_params *params, const txbox_value *values, size_t count)
{
    assert(count <= TXBOX_PARAMS_MAX);
    params->count = (int)count;
    for (size_t i = 0; i < count; i++) {
        bool is_bytes = values[i].kind == TXBOX_VALUE_BYTEA;
        params->types[i] = is_bytes && values[i].integer != UNTYPED ? BYTEA_OID : 0;
        params->formats[i] = is_bytes ? BINARY : 0;
        params->sizes[i] = (int)values[i].size;
        params->values[i] = txbox_value_as_text(&values[i], params->digits[i]);
    }
}

/* The form: dimensions, a has-NULL flag (which the server ignores), element type, length and
 * lowest index; then a size, or -1 for NULL, and the bytes of each element. */
enum { LENGTH_OFFSET = 12 };

static void add_element(txbox_array *array, Oid type, const void *data, size_t size)
{
    if (array->count++ == 0) {
        const uint32_t header[] = {htobe32(1), 0, htobe32(type), 0, htobe32(1)};
        txbox_buffer_add(&array->encoded, header, sizeof header);
    }
    txbox_buffer_add_u32(&array->encoded, data != NULL ? (uint32_t)size : UINT32_MAX);
    txbox_buffer_add(&array->encoded, data, size);
}

void txbox_array_add_bigint(txbox_array *array, int64_t number)
{
    uint64_t big_endian = htobe64((uint64_t)number);
    add_element(array, BIGINT_OID, &big_endian, sizeof big_endian);
}

void txbox_array_add_bytea(txbox_array *array, txbox_bytes bytes)
{
    add_element(array, BYTEA_OID, bytes.data, bytes.size);
}

void txbox_array_add_text(txbox_array *array, const char *text)
{
    add_element(array, TEXT_OID, text, txbox_bytes_of(text).size);
}

txbox_value txbox_array_value(txbox_array *array)
{
    if (array->count == 0)
        return txbox_text("{}");
    uint32_t length = htobe32(array->count);
    memcpy(array->encoded.data + LENGTH_OFFSET, &length, sizeof length);

    txbox_value value = txbox_bytea(array->encoded.data, array->encoded.size);
    value.integer = UNTYPED;
    return value;
}

void txbox_array_free(txbox_array *array)
{
    txbox_buffer_free(&array->encoded);
    array->count = 0;
}

void txbox_arrays_free(txbox_array *arrays, size_t count)
{
    for (size_t i = 0; i < count; i++)
        txbox_array_free(&arrays[i]);
}
