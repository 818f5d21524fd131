/* Values in the form that libpq takes. */
#pragma once

#include "core/base/bytes.h"

#include <libpq-fe.h>

enum { TXBOX_PARAMS_MAX = 128, TXBOX_DIGITS_SIZE = 32 };

/* What PostgreSQL is sent for a value, which may be in `digits`; NULL for SQL's NULL. */
const char *txbox_value_as_text(const txbox_value *value, char digits[TXBOX_DIGITS_SIZE]);

/* Numbers and text go untyped, so each takes the type of the place where it is used. */
typedef struct {
    int count;
    Oid types[TXBOX_PARAMS_MAX];
    const char *values[TXBOX_PARAMS_MAX];
    int sizes[TXBOX_PARAMS_MAX];
    int formats[TXBOX_PARAMS_MAX];
    char digits[TXBOX_PARAMS_MAX][TXBOX_DIGITS_SIZE];
} txbox_params;

/* Borrows text and bytes. `count` is at most TXBOX_PARAMS_MAX. */
void txbox_params_fill(txbox_params *params, const txbox_value *values, size_t count);

/* A one-dimensional array parameter, in PostgreSQL's binary form. Starts as {0}; the function
 * that adds to it decides its type. The statement must name that type, as in $1::bigint[]. */
typedef struct {
    txbox_buffer encoded;
    uint32_t count;
} txbox_array;

void txbox_array_add_bigint(txbox_array *array, int64_t number);
void txbox_array_add_bytea(txbox_array *array, txbox_bytes bytes);
void txbox_array_add_text(txbox_array *array, const char *text);

/* Valid until the array changes. */
txbox_value txbox_array_value(txbox_array *array);

void txbox_array_free(txbox_array *array);
void txbox_arrays_free(txbox_array *arrays, size_t count);
