#include "txbox/command.h"

#include "core/base/memory.h"
#include "core/base/message.h"
#include "core/store/borrowed.h"
#include "core/store/command.sql.h"
#include "core/store/row.h"

#include <stdio.h>

enum { DEFAULT_LEASE_MS = 30 * 1000, DEFAULT_KEEP_MS = 7 * 24 * 60 * 60 * 1000 };
enum { STATE, TOKEN, ATTEMPT, RETRY_AFTER_MS, STATUS, RESPONSE };

static void read_answer(const PGresult *rows, txbox_command_answer *answer)
{
    answer->state = (txbox_command_state)(TXBOX_COMMAND_NEW + txbox_row_int(rows, 0, STATE));
    answer->attempt = (int)txbox_row_int(rows, 0, ATTEMPT);
    answer->retry_after_ms = txbox_row_int(rows, 0, RETRY_AFTER_MS);
    answer->status = (int)txbox_row_int(rows, 0, STATUS);
    if (answer->state == TXBOX_COMMAND_NEW)
        snprintf(answer->token, sizeof answer->token, "%s", txbox_row_text(rows, 0, TOKEN));

    txbox_bytes response = txbox_row_bytes(rows, 0, RESPONSE);
    if (response.data != NULL) {
        answer->response = memcpy(txbox_alloc(response.size + 1, 1), response.data, response.size);
        answer->response_size = response.size;
    }
}

txbox_code txbox_command_begin(struct pg_conn *conn, const txbox_command *command,
                               txbox_command_answer *answer, txbox_error *err)
{
    err = TXBOX_ERROR_OR_SPARE(err);
    *answer = (txbox_command_answer){0};
    PGresult *rows = NULL;
    if (txbox_borrowed_query(conn, &rows, err, sql_begin_command, command->key,
                             txbox_as_bytea(command->request, TXBOX_PAYLOAD_MAX),
                             command->scope != NULL ? command->scope : "",
                             command->lease_ms != 0 ? command->lease_ms : DEFAULT_LEASE_MS,
                             command->keep_ms != 0 ? command->keep_ms : DEFAULT_KEEP_MS) !=
        TXBOX_OK)
        return txbox_error_wrap(err, "begin command");
    read_answer(rows, answer);
    PQclear(rows);
    return TXBOX_OK;
}

void txbox_command_answer_free(txbox_command_answer *answer)
{
    if (answer == NULL)
        return;
    free(answer->response);
    answer->response = NULL;
    answer->response_size = 0;
}

txbox_code txbox_command_finish(struct pg_conn *conn, const char *token, int status,
                                txbox_value response, txbox_error *err)
{
    err = TXBOX_ERROR_OR_SPARE(err);
    txbox_code rc = txbox_borrowed_need_transaction(conn, err);
    if (rc == TXBOX_OK)
        rc = txbox_borrowed_query(conn, NULL, err, sql_finish_command, token, status,
                                  txbox_as_bytea(response, TXBOX_PAYLOAD_MAX));
    return rc == TXBOX_OK ? rc : txbox_error_wrap(err, "finish command");
}

txbox_code txbox_command_release(struct pg_conn *conn, const char *token, txbox_error *err)
{
    err = TXBOX_ERROR_OR_SPARE(err);
    txbox_code rc = txbox_borrowed_query(conn, NULL, err, sql_release_command, token);
    return rc == TXBOX_OK ? rc : txbox_error_wrap(err, "release command");
}
