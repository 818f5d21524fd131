#include "consumer/guard/gate.h"

#include "consumer/guard/limiter.h"
#include "consumer/guard/state.h"
#include "core/base/clock.h"
#include "core/base/memory.h"
#include "core/base/setting_table.h"

static const struct {
    const char *reason;
    const char *awaited;
} waits[] = {
    [TXBOX_RATE_LIMITED] = {"rate_limited", "its rate limit"},
    [TXBOX_BULKHEAD_FULL] = {"bulkhead_full", "room in its bulkhead"},
    [TXBOX_CIRCUIT_OPEN] = {"breaker_open", "its circuit to close"},
    [TXBOX_OVER_BUDGET] = {"retry_budget", "its retry budget"},
};

void txbox_gate_init(txbox_gate *gate, const txbox_consumer *consumer, txbox_scope scope,
                     const char *name)
{
    const char *kind = txbox_scope_word(scope);
    *gate = (txbox_gate){
        .kind = kind,
        .name = name,
        .title = txbox_format("%s %s", kind, name),
        .consumer = consumer,
        .series = {.breaker_state = txbox_series_of(consumer->metrics, breaker_state, kind, name),
                   .limit_wait =
                       txbox_series_of(consumer->metrics, limit_wait_seconds_total, kind, name),
                   .retries = txbox_series_of(consumer->metrics, retries_total, kind, name),
                   .fallbacks = txbox_series_of(consumer->metrics, fallbacks_total, kind, name)},
    };
    pthread_mutex_init(&gate->lock, NULL);
    txbox_series_set(gate->series.breaker_state, TXBOX_CLOSED);
    for (size_t i = TXBOX_RATE_LIMITED; i < TXBOX_LENGTH(waits); i++)
        gate->series.turned_away[i] =
            txbox_series_of(consumer->metrics, turned_away_total, kind, name, waits[i].reason);
    if (scope == TXBOX_SCOPE_DEPENDENCY) {
        gate->series.in_flight =
            txbox_series_of(consumer->metrics, dependency_calls_in_flight, name);
        txbox_series_set(gate->series.in_flight, 0);
    }
}

void txbox_gate_destroy(txbox_gate *gate)
{
    if (gate->title == NULL)
        return;
    txbox_recent_clear(&gate->buckets);
    pthread_mutex_destroy(&gate->lock);
    free(gate->title);
}

int64_t txbox_gate_now_us(const txbox_gate *gate)
{
    return txbox_now_us() + gate->consumer->guards->clock_ahead_us;
}

static bool guards_dependency(const txbox_gate *gate)
{
    return gate->series.in_flight != NULL;
}

txbox_log_context txbox_gate_log_context(const txbox_gate *gate, const txbox_tx *tx)
{
    txbox_log_context context = txbox_tx_log_context(tx);
    context.dependency = guards_dependency(gate) ? gate->name : NULL;
    return context;
}

static int64_t key_of(const txbox_ticket *ticket)
{
    const txbox_message *msg = txbox_tx_message(ticket->tx);
    return msg->key.data ? txbox_message_key_hash(msg) : txbox_message_id_hash(msg);
}

static txbox_breaker_rules rules_of(const txbox_settings *settings)
{
    return (txbox_breaker_rules){
        .min_calls = settings->breaker_min_calls,
        .failure_rate = settings->breaker_failure_rate,
        .slow_rate = settings->breaker_slow_rate,
        .consecutive = settings->breaker_consecutive,
        .open_ms = settings->breaker_open_ms,
        .probes = settings->breaker_probes,
    };
}

static void announce(const txbox_gate *gate, const txbox_ticket *ticket, txbox_breaker_state state)
{
    txbox_log_context context = txbox_gate_log_context(gate, ticket->tx);
    if (state == TXBOX_OPEN)
        txbox_log(TXBOX_LOG_WARN, "breaker.open", &context, "%s is failing: its circuit is open",
                  gate->title);
    else if (state == TXBOX_HALF_OPEN)
        txbox_log(TXBOX_LOG_INFO, "breaker.half_open", &context, "probing %s", gate->title);
    else
        txbox_log(TXBOX_LOG_INFO, "breaker.closed", &context, "%s works again", gate->title);
}

/* Publishes what changed under the lock, and releases it. */
static void unlock(txbox_gate *gate, const txbox_ticket *ticket, txbox_breaker_state before)
{
    txbox_breaker_state state = gate->breaker.state;
    gate->resting_epoch = txbox_breaker_is_at_rest(&gate->breaker) ? gate->breaker.epoch + 1 : 0;
    if (state != before)
        txbox_series_set(gate->series.breaker_state, state);
    if (guards_dependency(gate))
        txbox_series_set(gate->series.in_flight, (double)gate->bulkhead.in_flight);
    pthread_mutex_unlock(&gate->lock);
    if (state != before)
        announce(gate, ticket, state);
}

static txbox_admission admit(txbox_gate *gate, txbox_ticket *ticket, int64_t now_us)
{
    const txbox_settings *settings = ticket->settings;
    if (guards_dependency(gate) &&
        !txbox_bulkhead_has_room(&gate->bulkhead, settings->bulkhead_size)) {
        int64_t spacing_us = txbox_bulkhead_spacing_us(&gate->bulkhead);
        ticket->wait_us = txbox_waitlist_join(&gate->bulkhead_waitlist, spacing_us, spacing_us,
                                              now_us, txbox_random());
        return TXBOX_BULKHEAD_FULL;
    }

    txbox_breaker_rules rules = rules_of(settings);
    int64_t wait_ms = txbox_breaker_admit(&gate->breaker, &rules, ticket->key, now_us / 1000);
    if (wait_ms > 0) {
        /* Spread out, so that the first to come back probe and the rest find it closed. */
        wait_ms += (int64_t)(txbox_random() * (double)rules.open_ms / 4);
        ticket->wait_us = MIN(wait_ms * 1000, TXBOX_WAITLIST_MAX_US);
        return TXBOX_CIRCUIT_OPEN;
    }
    ticket->epoch = gate->breaker.epoch;

    if (!ticket->is_retry) {
        txbox_retry_budget_earn(&gate->budget, settings->retry_budget);
    } else if (!txbox_retry_budget_spend(&gate->budget, settings->retry_budget, now_us)) {
        txbox_breaker_record(&gate->breaker, &rules, ticket->epoch, ticket->key, TXBOX_SEEN_NOTHING,
                             now_us / 1000);
        int64_t spacing_us = 1000000 / TXBOX_BUDGET_FREE_PER_SECOND;
        ticket->wait_us = txbox_waitlist_join(&gate->budget_waitlist, spacing_us, spacing_us,
                                              now_us, txbox_random());
        return TXBOX_OVER_BUDGET;
    }
    txbox_bulkhead_enter(&gate->bulkhead);
    return TXBOX_ADMITTED;
}

static bool wave_through(const txbox_gate *gate, txbox_ticket *ticket)
{
    uint64_t resting_epoch = gate->resting_epoch;
    if (!ticket->is_unmetered || ticket->is_retry || resting_epoch == 0)
        return false;
    ticket->epoch = resting_epoch - 1;
    ticket->is_waved_through = true;
    return true;
}

bool txbox_gate_enter(txbox_gate *gate, txbox_ticket *ticket)
{
    if (wave_through(gate, ticket))
        return true;
    ticket->key = key_of(ticket);
    ticket->admission = txbox_limiter_take(gate, ticket);
    if (ticket->admission != TXBOX_ADMITTED)
        return false;

    ticket->entered_us = txbox_gate_now_us(gate);
    pthread_mutex_lock(&gate->lock);
    txbox_breaker_state before = gate->breaker.state;
    ticket->admission = admit(gate, ticket, ticket->entered_us);
    unlock(gate, ticket, before);

    if (ticket->admission != TXBOX_ADMITTED)
        txbox_limiter_refund(gate, ticket);
    else if (ticket->is_retry)
        txbox_series_add(gate->series.retries, 1);
    return ticket->admission == TXBOX_ADMITTED;
}

static void release(txbox_gate *gate, const txbox_ticket *ticket, txbox_seen seen, int64_t held_us)
{
    txbox_breaker_rules rules = rules_of(ticket->settings);
    pthread_mutex_lock(&gate->lock);
    txbox_breaker_state before = gate->breaker.state;
    if (!ticket->is_waved_through)
        txbox_bulkhead_leave(&gate->bulkhead, held_us);
    txbox_breaker_record(&gate->breaker, &rules, ticket->epoch, ticket->key, seen,
                         (ticket->entered_us + held_us) / 1000);
    unlock(gate, ticket, before);
}

static void leave_after_wave(txbox_gate *gate, const txbox_ticket *ticket, txbox_seen seen)
{
    if (seen == TXBOX_SEEN_NOTHING || (seen == TXBOX_SEEN_SUCCESS && gate->resting_epoch != 0))
        return;
    txbox_ticket noted = *ticket;
    noted.key = key_of(ticket);
    noted.entered_us = txbox_gate_now_us(gate);
    release(gate, &noted, seen, 0);
}

void txbox_gate_leave(txbox_gate *gate, const txbox_ticket *ticket, txbox_seen seen)
{
    if (ticket->is_waved_through) {
        leave_after_wave(gate, ticket, seen);
        return;
    }
    int64_t held_us = txbox_gate_now_us(gate) - ticket->entered_us;
    if (seen == TXBOX_SEEN_SUCCESS && held_us >= ticket->settings->breaker_slow_call_ms * 1000)
        seen = TXBOX_SEEN_SLOW;
    release(gate, ticket, seen, held_us);
}

void txbox_gate_turn_back(txbox_gate *gate, const txbox_ticket *ticket)
{
    release(gate, ticket, TXBOX_SEEN_NOTHING, 0);
    txbox_limiter_refund(gate, ticket);
}

static void log_wait(const txbox_gate *gate, const txbox_ticket *ticket, const char *text)
{
    txbox_log_context context = txbox_gate_log_context(gate, ticket->tx);
    if (ticket->admission == TXBOX_RATE_LIMITED)
        txbox_log(TXBOX_LOG_INFO, "limit.wait", &context, "%s", text);
    else if (ticket->admission == TXBOX_BULKHEAD_FULL)
        txbox_log(TXBOX_LOG_INFO, "bulkhead.full", &context, "%s", text);
    else if (ticket->admission == TXBOX_OVER_BUDGET)
        txbox_log(TXBOX_LOG_WARN, "budget.spent", &context, "%s", text);
    else
        txbox_log(TXBOX_LOG_DEBUG, "breaker.wait", &context, "%s", text);
}

txbox_outcome txbox_gate_send_away(txbox_gate *gate, const txbox_ticket *ticket)
{
    if (ticket->admission == TXBOX_ATTEMPT_ENDED)
        return TXBOX_RETRY;
    txbox_series_add(gate->series.turned_away[ticket->admission], 1);
    char *text = txbox_format("%s waits for %s", gate->title, waits[ticket->admission].awaited);
    log_wait(gate, ticket, text);
    txbox_outcome outcome = txbox_tx_conclude(
        ticket->tx, ticket->admission == TXBOX_CIRCUIT_OPEN ? TXBOX_BLOCKED : TXBOX_POSTPONE,
        waits[ticket->admission].reason, ticket->wait_us / 1000 + 1, "%s", text);
    txbox_tx_insist(ticket->tx);
    free(text);
    return outcome;
}

void txbox_gate_note_fallback(txbox_gate *gate, txbox_tx *tx, const char *why)
{
    txbox_tx_mark_degraded(tx);
    txbox_series_add(gate->series.fallbacks, 1);
    txbox_log_context context = txbox_gate_log_context(gate, tx);
    txbox_log(TXBOX_LOG_WARN, "fallback.used", &context, "the fallback stands in for %s: %s",
              gate->title, why);
}
