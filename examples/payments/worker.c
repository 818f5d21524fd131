/* requested --screen--> approved --charge--> charged; either step can end in declined.
 *
 * Charging is a step of its own, so that a retry of it cannot ask about risk again, and decline a
 * payment whose card has already been charged.
 *
 * Each step reads, calls and only then writes, so it holds no connection while a service answers.
 * Nothing locks the payment meanwhile, so the write checks that its state is still what was read.
 */
#include "services.h"

#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* False if the payment is in another state. Also after a database error, which overrides whatever
 * the handler then returns. */
static bool load(txbox_tx *tx, const txbox_message *msg, const char *state, payment *p)
{
    const char *id = txbox_message_text(msg);
    const txbox_rows *rows = txbox_read(
        tx, "SELECT account, currency, cents FROM payment WHERE id = $1 AND state = $2", id, state);
    if (txbox_rows_count(rows) == 0)
        return false;
    *p = (payment){tx, id, txbox_rows_text(rows, 0, 0), txbox_rows_text(rows, 0, 1),
                   txbox_rows_int(rows, 0, 2)};
    return true;
}

static txbox_outcome decline(const payment *p, const char *state)
{
    txbox_exec(p->tx, "UPDATE payment SET state = 'declined' WHERE id = $1 AND state = $2", p->id,
               state);
    return TXBOX_DONE;
}

/* A rate of up to an hour ago will do. An older one would mislead, so the reply is left empty. */
static txbox_call_outcome recall_rate(txbox_call *call, void *argument)
{
    const payment *p = argument;
    const txbox_rows *rows = txbox_read(p->tx,
                                        "SELECT euro_rate FROM cached_rate WHERE currency = $1"
                                        " AND fetched_at > now() - interval '1 hour'",
                                        p->currency);
    if (txbox_rows_count(rows) == 1) {
        const char *rate = txbox_rows_text(rows, 0, 0);
        txbox_call_set_reply(call, rate, strlen(rate));
    }
    return TXBOX_CALL_SUCCESS;
}

static txbox_outcome screen(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)user;
    payment p;
    if (!load(tx, msg, "requested", &p))
        return txbox_reject(tx, "no such payment is waiting to be screened");

    const txbox_reply *risk = txbox_dependency_call(
        tx, "risk", &(txbox_request){.name = "screen", .run = ask_risk, .argument = &p});
    if (risk == NULL)
        return TXBOX_RETRY;
    if (risk->is_refusal)
        return decline(&p, "requested");

    txbox_request lookup = {
        .name = "rate", .run = fetch_rate, .fallback = recall_rate, .argument = &p};
    const txbox_reply *rate = txbox_dependency_call(tx, "rates", &lookup);
    if (rate == NULL)
        return TXBOX_RETRY;
    const char *euro_rate = rate->is_refusal || rate->size == 0 ? NULL : rate->data;

    const txbox_rows *approved = txbox_query(tx,
                                             "UPDATE payment SET state = 'approved', euro_rate = $2"
                                             " WHERE id = $1 AND state = 'requested'",
                                             p.id, euro_rate);
    if (txbox_rows_affected(approved) == 0)
        return TXBOX_DONE; /* whoever changed it has the last word, and nothing was charged */
    if (euro_rate != NULL && !rate->is_degraded)
        txbox_exec(tx,
                   "INSERT INTO cached_rate VALUES ($1, $2) ON CONFLICT (currency)"
                   " DO UPDATE SET euro_rate = $2, fetched_at = now()",
                   p.currency, euro_rate);
    txbox_publish(tx, &(txbox_outgoing){.topic = txbox_message_topic(msg),
                                        .type = "approved",
                                        .key = p.id,
                                        .payload = txbox_text(p.id)});
    return TXBOX_DONE;
}

static txbox_outcome charge(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)user;
    payment p;
    if (!load(tx, msg, "approved", &p))
        return txbox_reject(tx, "no such payment is waiting to be charged");

    const txbox_reply *receipt = txbox_dependency_call(
        tx, "gateway", &(txbox_request){.name = "charge", .run = charge_card, .argument = &p});
    if (receipt == NULL)
        return TXBOX_RETRY;
    if (receipt->is_refusal)
        return decline(&p, "approved");

    const txbox_rows *charged = txbox_query(tx,
                                            "UPDATE payment SET state = 'charged', receipt = $2"
                                            " WHERE id = $1 AND state = 'approved'",
                                            p.id, receipt->data);
    if (txbox_rows_affected(charged) == 0)
        return txbox_reject(tx, "the payment changed while it was charged: refund %s",
                            receipt->data);
    return TXBOX_DONE;
}

int main(int argc, char **argv)
{
    const char *topic = getenv("PAYMENTS_TOPIC");
    if (!topic || !getenv("GATEWAY_URL") || !getenv("RISK_URL") || !getenv("RATES_URL")) {
        fputs("payments_worker: set PAYMENTS_TOPIC, GATEWAY_URL, RISK_URL and RATES_URL\n", stderr);
        return 2;
    }
    curl_global_init(CURL_GLOBAL_DEFAULT);

    txbox_consumer *consumer = txbox_consumer_new(topic);
    txbox_consumer_on_type(consumer, topic, "requested", screen, NULL);
    txbox_consumer_on_type(consumer, topic, "approved", charge, NULL);
    txbox_consumer_depend_on(consumer, "risk", TXBOX_IDEMPOTENT);
    txbox_consumer_depend_on(consumer, "rates", TXBOX_IDEMPOTENT);
    txbox_consumer_depend_on(consumer, "gateway", TXBOX_IDEMPOTENT);

    /* Defaults, which flags, variables, a file and `txbox config set` override. */
    static const char *const defaults[][2] = {
        {"dependency.risk.call.timeout", "2s"},
        {"dependency.rates.call.timeout", "500ms"},
        {"dependency.rates.retry.max_attempts", "1"}, /* no payment waits for a rate */
        {"dependency.gateway.limit.rate", "100/s"},
    };
    for (size_t i = 0; i < sizeof defaults / sizeof defaults[0]; i++) {
        txbox_error err;
        if (txbox_options_set(txbox_consumer_options(consumer), defaults[i][0], defaults[i][1],
                              &err) != TXBOX_OK) {
            fprintf(stderr, "payments_worker: %s\n", err.text);
            return 2;
        }
    }
    return txbox_consumer_main(consumer, argc, argv);
}
