/* What a handler's statement may do to the transaction that it shares. */
#pragma once

#include <stdbool.h>

typedef enum {
    TXBOX_STATEMENT_PLAIN,
    TXBOX_STATEMENT_SETS,    /* it changes a setting, which can be undone */
    TXBOX_STATEMENT_LINGERS, /* it may leave something else behind: a cursor, a lock, a table */
    TXBOX_STATEMENT_REFUSED, /* it would take over the transaction or the connection */
} txbox_statement_kind;

txbox_statement_kind txbox_statement_classify(const char *sql);

/* Whether it holds any of `words`, which have spaces between them, in any letter case. */
bool txbox_statement_mentions(const char *sql, const char *words);
