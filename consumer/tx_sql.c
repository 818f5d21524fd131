/* A handler's statements. */
#include "consumer/attempt.h"

#include "consumer/statement.h"
#include "core/base/memory.h"

#include <utlist.h>

enum {
    BUFFERED_BYTES_MAX = 1024 * 1024,
    VALUE_BYTES_MAX = 512 * 1024 * 1024,
};

/* One allocation: the values are followed by the text and the bytes that they point to. */
typedef struct txbox_buffered_statement {
    struct txbox_buffered_statement *prev, *next;
    const char *sql;
    size_t count;
    txbox_value values[];
} buffered_statement;

static size_t size_of(const txbox_value *value)
{
    if (value->kind == TXBOX_VALUE_TEXT)
        return strlen(value->data) + 1;
    return value->data != NULL ? value->size : 0;
}

static void buffer_statement(txbox_tx *tx, const char *sql, const txbox_value *values, size_t count)
{
    size_t size = sizeof(buffered_statement) + count * sizeof *values + strlen(sql) + 1;
    for (size_t i = 0; i < count; i++)
        size += size_of(&values[i]);

    buffered_statement *statement = txbox_realloc(NULL, size, 1);
    char *space = (char *)&statement->values[count];
    statement->sql = space;
    statement->count = count;
    space = stpcpy(space, sql) + 1;
    for (size_t i = 0; i < count; i++) {
        txbox_value *copy = &statement->values[i];
        *copy = values[i];
        copy->size = size_of(copy);
        if (copy->data != NULL)
            copy->data = memcpy(space, copy->data, copy->size);
        space += copy->size;
    }
    DL_APPEND(tx->buffered, statement);
    tx->buffered_bytes += size;
}

void txbox_tx_drop_buffered(txbox_tx *tx)
{
    for (buffered_statement *statement; (statement = tx->buffered) != NULL; free(statement))
        tx->buffered = statement->next;
    tx->buffered_bytes = 0;
}

void txbox_tx_send_buffered(txbox_tx *tx)
{
    if (tx->buffered != NULL && !tx->cannot_publish && !tx->has_sent_cause)
        txbox_tx_send_cause(tx);
    for (const buffered_statement *statement = tx->buffered; statement != NULL;
         statement = statement->next) {
        txbox_pipeline_queue_handler(tx->session->pipeline, tx->position, statement->sql,
                                     statement->values, statement->count);
        tx->has_sent = true;
    }
    txbox_tx_drop_buffered(tx);
}

/* `rows` gets the last statement's result, unless it is NULL. */
static bool run_buffered(txbox_tx *tx, PGresult **rows)
{
    if (!txbox_tx_is_going(tx))
        return false;
    if (txbox_time_left_ms(tx) == 0) {
        txbox_error_set(&tx->error, TXBOX_TIMEOUT, "the attempt is past its deadline");
        tx->is_late = true;
        return false;
    }
    txbox_tx_send_buffered(tx);
    if (rows != NULL)
        txbox_pipeline_keep(tx->session->pipeline, rows);
    txbox_db_set_deadline(tx->session->db, tx->deadline_ms);
    tx->pipeline_failed = txbox_pipeline_wait(tx->session->pipeline, &tx->error) != TXBOX_OK;
    return !tx->pipeline_failed;
}

bool txbox_tx_flush(txbox_tx *tx)
{
    return run_buffered(tx, NULL);
}

static bool is_cut_short(const char *text, txbox_bytes whole)
{
    if (text != whole.data)
        return false;
    while (whole.size > 0 && text[whole.size - 1] == '\0')
        whole.size--;
    return strlen(text) < whole.size;
}

/* The part of the message that `text` is, if a NUL would hide the rest of it; else NULL. */
static const char *part_cut_short(const txbox_message *msg, const char *text)
{
    if (is_cut_short(text, msg->payload))
        return "the payload";
    if (is_cut_short(text, msg->key))
        return "the key";
    txbox_header header;
    for (txbox_bytes rest = msg->headers; txbox_headers_next(&rest, &header);) {
        if (is_cut_short(text, header.value))
            return "a header";
    }
    return NULL;
}

/* With the SQLSTATE that PostgreSQL would give if it were sent all of the bytes. */
void txbox_tx_refuse_cut_text(txbox_tx *tx, const txbox_value *value)
{
    const char *part =
        value->kind == TXBOX_VALUE_TEXT ? part_cut_short(tx->job->message, value->data) : NULL;
    if (part == NULL)
        return;
    txbox_error err;
    txbox_error_set(&err, TXBOX_INVALID,
                    "%s has a NUL byte, which text cannot hold; pass it with txbox_bytea()", part);
    memcpy(err.sqlstate, "22021", sizeof "22021");
    txbox_tx_fail(tx, &err);
}

static bool fits(txbox_tx *tx, const txbox_value *values, size_t count)
{
    if (count > TXBOX_PARAMS_MAX)
        txbox_tx_misuse(tx, "a statement has %zu values, and the most is %d", count,
                        TXBOX_PARAMS_MAX);
    for (size_t i = 0; i < count && txbox_tx_is_going(tx); i++) {
        if (values[i].size > VALUE_BYTES_MAX)
            txbox_tx_misuse(tx, "the value for $%zu is larger than 512 MiB", i + 1);
        txbox_tx_refuse_cut_text(tx, &values[i]);
    }
    return txbox_tx_is_going(tx);
}

static bool admit(txbox_tx *tx, const char *sql, const txbox_value *values, size_t count)
{
    if (sql == NULL) {
        txbox_tx_misuse(tx, "a statement is NULL");
        return false;
    }
    if (!fits(tx, values, count))
        return false;
    txbox_statement_kind kind = txbox_statement_classify(sql);
    if (kind == TXBOX_STATEMENT_REFUSED)
        txbox_tx_misuse(tx, "a handler cannot control the transaction or the connection: %.24s",
                        sql);
    else if (kind == TXBOX_STATEMENT_LINGERS)
        txbox_tx_require_alone_always(tx);
    tx->changed_settings |= kind == TXBOX_STATEMENT_SETS;
    tx->cannot_publish =
        tx->cannot_publish && !txbox_isolation_may_publish(&tx->session->isolation, sql);
    return txbox_tx_is_going(tx);
}

void txbox_exec_values(txbox_tx *tx, const char *sql, const txbox_value *values, size_t count)
{
    if (!admit(tx, sql, values, count))
        return;
    buffer_statement(tx, sql, values, count);
    if (tx->buffered_bytes > BUFFERED_BYTES_MAX)
        txbox_tx_flush(tx);
}

const txbox_rows *txbox_query_values(txbox_tx *tx, const char *sql, const txbox_value *values,
                                     size_t count)
{
    if (!admit(tx, sql, values, count))
        return NULL;
    buffer_statement(tx, sql, values, count);
    PGresult *result = NULL;
    if (run_buffered(tx, &result))
        return txbox_rows_new(tx, result);
    PQclear(result);
    return NULL;
}
