/* One transaction holds the idempotency key, the payment, its message and the response. */
#include "accept.h"

#include <stdlib.h>
#include <txbox.h>

response refuse(int status, const char *why, int retry_after_s)
{
    response r = {.status = status, .retry_after_s = retry_after_s};
    snprintf(r.body, sizeof r.body, "{\"error\":\"%s\"}", why);
    return r;
}

static response try_later(const char *cause)
{
    fprintf(stderr, "payments_api: %s\n", cause);
    return refuse(503, "try again with the same key", 1);
}

/* Copies the first value, if the statement gives one. */
static bool query(PGconn *db, char value[64], const char *sql, int count, const char *const *params)
{
    PGresult *result = PQexecParams(db, sql, count, NULL, params, NULL, NULL, 0);
    bool has_value = PQresultStatus(result) == PGRES_TUPLES_OK;
    bool is_ok = has_value || PQresultStatus(result) == PGRES_COMMAND_OK;
    if (has_value)
        snprintf(value, 64, "%s", PQgetvalue(result, 0, 0));
    PQclear(result);
    return is_ok;
}

static bool run(PGconn *db, const char *sql)
{
    char unused[64];
    return query(db, unused, sql, 0, NULL);
}

static response create_payment(PGconn *db, const order *o, const char *token)
{
    char wait_s[64] = "", id[64] = "", cents[32];
    if (!query(db, wait_s, "SELECT use_quota($1)", 1, &o->account))
        return try_later(PQerrorMessage(db));
    int retry_after_s = (int)strtol(wait_s, NULL, 10);
    if (retry_after_s > 0)
        return refuse(429, "too many payments", retry_after_s);

    snprintf(cents, sizeof cents, "%lld", o->cents);
    if (!query(db, id,
               "INSERT INTO payment (account, cents, currency) VALUES ($1, $2, $3) RETURNING id", 3,
               (const char *[]){o->account, cents, o->currency}))
        return try_later(PQerrorMessage(db));

    response r = {.status = 201};
    snprintf(r.body, sizeof r.body, "{\"id\":\"%s\",\"state\":\"requested\"}", id);
    txbox_outgoing requested = {.topic = getenv("PAYMENTS_TOPIC"),
                                .type = "requested",
                                .key = id,
                                .payload = txbox_text(id)};
    txbox_error err;
    if (txbox_publish_on(db, &requested, NULL, &err) != TXBOX_OK ||
        txbox_command_finish(db, token, r.status, txbox_text(r.body), &err) != TXBOX_OK)
        return try_later(err.text);
    return run(db, "COMMIT") ? r : try_later(PQerrorMessage(db));
}

static response respond(PGconn *db, const order *o, const txbox_command_answer *answer)
{
    response stored = {.status = answer->status};
    switch (answer->state) {
    case TXBOX_COMMAND_NEW:
        return create_payment(db, o, answer->token);
    case TXBOX_COMMAND_DONE:
        snprintf(stored.body, sizeof stored.body, "%s", answer->response);
        return stored;
    case TXBOX_COMMAND_IN_PROGRESS:
        return refuse(409, "a request with this key is still running", 1);
    default:
        return refuse(409, "this key was used for another payment", 0);
    }
}

response accept_order(PGconn *db, const order *o)
{
    if (!run(db, "BEGIN"))
        return try_later(PQerrorMessage(db));

    /* What the order means, so that a repeat may space or sort its JSON differently. */
    char meaning[64];
    snprintf(meaning, sizeof meaning, "%lld %s", o->cents, o->currency);
    txbox_command command = {
        .scope = o->account, .key = o->idempotency_key, .request = txbox_text(meaning)};
    txbox_command_answer answer;
    txbox_error err;
    response r = txbox_command_begin(db, &command, &answer, &err) == TXBOX_OK
                     ? respond(db, o, &answer)
                     : try_later(err.text);
    txbox_command_answer_free(&answer);
    if (PQtransactionStatus(db) != PQTRANS_IDLE)
        run(db, "ROLLBACK");
    return r;
}
