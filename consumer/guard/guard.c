#include "consumer/guard/guard.h"

#include "consumer/guard/state.h"

/* A handler may need its dependency for only some messages, so one or two prove nothing. */
enum { STALLED_AFTER = 32 };

/* Only fresh messages count. Parked ones may all be bad, and must not keep out the fresh keys that
 * would show it. */
static void note_stall(txbox_guard *guard, const txbox_tx *tx, int64_t stall_us)
{
    if (txbox_tx_parked_reason(tx) != NULL)
        return;
    if (stall_us > 0) {
        guard->stalled_until_us = txbox_gate_now_us(&guard->gate) + stall_us;
        guard->turned_away_in_a_row++;
    } else if (guard->turned_away_in_a_row > 0) {
        guard->turned_away_in_a_row = 0;
    }
}

bool txbox_guards_are_stalled(const txbox_consumer *consumer)
{
    for (size_t i = 0; i < consumer->handler_count; i++) {
        const txbox_guard *guard = consumer->handlers[i]->guard;
        if (guard->turned_away_in_a_row < STALLED_AFTER ||
            guard->stalled_until_us <= txbox_gate_now_us(&guard->gate))
            return false;
    }
    return true;
}

/* It has stood in only once its statements have run. */
static txbox_outcome run_fallback(txbox_tx *tx, const char *why)
{
    txbox_handler *handler = txbox_tx_handler(tx);
    txbox_outcome outcome = txbox_calls_run(&(txbox_calls){0}, tx, handler->fallback);
    if (outcome != TXBOX_DONE)
        return outcome;
    if (!txbox_tx_flush(tx))
        return TXBOX_RETRY;
    txbox_gate_note_fallback(&handler->guard->gate, tx, why);
    return TXBOX_DONE;
}

static txbox_outcome after_last_retry(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)msg, (void)user;
    return txbox_intent_clears(tx) ? run_fallback(tx, "its retries are spent") : TXBOX_RETRY;
}

static txbox_outcome turn_away(txbox_guard *guard, const txbox_ticket *ticket)
{
    txbox_tx *tx = ticket->tx;
    if (ticket->admission == TXBOX_CIRCUIT_OPEN && txbox_tx_handler(tx)->fallback != NULL &&
        run_fallback(tx, "its circuit is open") == TXBOX_DONE) {
        note_stall(guard, tx, 0);
        return TXBOX_DONE;
    }
    note_stall(guard, tx, txbox_ticket_stall_us(ticket));
    return txbox_gate_send_away(&guard->gate, ticket);
}

bool txbox_guard_meters_runs(const txbox_settings *settings)
{
    return settings->limit_rate > 0 || settings->retry_budget > 0 ||
           settings->breaker_counts_retries || settings->breaker_slow_rate > 0;
}

static txbox_seen what_was_seen(const txbox_ticket *ticket, txbox_outcome outcome)
{
    if (outcome == TXBOX_BLOCKED)
        return TXBOX_SEEN_FAILURE;
    if (outcome == TXBOX_DONE && (ticket->is_unmetered || txbox_tx_flush(ticket->tx)))
        return TXBOX_SEEN_SUCCESS;

    const txbox_error *err = txbox_tx_error(ticket->tx);
    bool is_own_failure = (outcome == TXBOX_DONE || outcome == TXBOX_RETRY) &&
                          (err == NULL || err->code != TXBOX_UNAVAILABLE);
    return is_own_failure && ticket->settings->breaker_counts_retries ? TXBOX_SEEN_FAILURE
                                                                      : TXBOX_SEEN_NOTHING;
}

txbox_outcome txbox_guard_run(txbox_tx *tx)
{
    txbox_handler *handler = txbox_tx_handler(tx);
    txbox_guard *guard = handler->guard;
    txbox_ticket ticket = {
        .tx = tx,
        .settings = txbox_tx_settings(tx),
        .is_retry = txbox_attempt(tx) > 1,
        .is_unmetered = !txbox_guard_meters_runs(txbox_tx_settings(tx)),
    };
    if (!txbox_intent_clears(tx) || !(ticket.is_unmetered || txbox_tx_require_alone(tx)))
        return TXBOX_RETRY;
    if (ticket.settings->limit_rate > 0 && guard->toll != NULL)
        ticket.toll = guard->toll(txbox_tx_message(tx), handler->user);
    if (!txbox_gate_enter(&guard->gate, &ticket))
        return turn_away(guard, &ticket);

    txbox_calls calls = {0};
    txbox_outcome outcome = txbox_calls_run(&calls, tx, handler->handle);
    /* A dependency's trouble is for its own breaker. */
    txbox_gate_leave(&guard->gate, &ticket,
                     calls.is_over ? TXBOX_SEEN_NOTHING : what_was_seen(&ticket, outcome));
    note_stall(guard, tx, calls.stall_us);
    if (handler->fallback != NULL && outcome != TXBOX_REJECT)
        txbox_tx_offer_fallback(tx, after_last_retry);
    return outcome;
}
