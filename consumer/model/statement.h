/* A statement of a handler's. */
#pragma once

#include "txbox/value.h"

typedef enum {
    TXBOX_STATEMENT_PLAIN,
    TXBOX_STATEMENT_SAVEPOINT,
    TXBOX_STATEMENT_ROLLBACK_TO,
    TXBOX_STATEMENT_REFUSED, /* it would take over the transaction or the connection */
} txbox_statement_kind;

txbox_statement_kind txbox_statement_classify(const char *sql);

/* One allocation: the values are followed by the text and the bytes that they point to. */
typedef struct txbox_statement {
    struct txbox_statement *prev, *next;
    const char *sql;
    size_t size;
    size_t count;
    txbox_value values[];
} txbox_statement;

/* A copy, in which each array has become its text. The caller frees it. */
txbox_statement *txbox_statement_new(const char *sql, const txbox_value *values, size_t count);

bool txbox_value_is_array(const txbox_value *value);
txbox_value txbox_value_item(const txbox_value *array, size_t index);
