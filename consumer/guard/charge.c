#include "consumer/guard/charge.h"

#include "core/base/clock.h"
#include "core/base/memory.h"
#include "core/resilience/backoff.h"

enum { OUTAGE_DELAY_MAX_MS = 30 * 1000 }; /* so that work resumes soon after one */

static int64_t message_hash(const txbox_tx *tx)
{
    return txbox_message_id_hash(txbox_tx_message(tx));
}

static bool is_last_attempt(const txbox_call *call, txbox_blame blame)
{
    int64_t max_age_ms = call->settings.retry_max_age_ms;
    if (blame != TXBOX_BLAME_MESSAGE)
        return blame == TXBOX_BLAME_TOO_OLD;
    return txbox_attempt(call->tx) >= call->settings.retry_max_attempts ||
           (max_age_ms > 0 && txbox_tx_failing_ms(call->tx) >= max_age_ms);
}

static int64_t delay_after(const txbox_call *call, bool is_free, int64_t failures)
{
    const txbox_settings *settings = &call->settings;
    int64_t cap_ms = settings->retry_max_delay_ms;
    if (is_free)
        cap_ms = MIN(cap_ms, MAX(settings->retry_delay_ms, OUTAGE_DELAY_MAX_MS));
    int64_t delay_ms =
        txbox_backoff_ms(settings->retry_delay_ms, cap_ms,
                         is_free ? failures : txbox_attempt(call->tx), txbox_random());
    return MAX(delay_ms, call->retry_after_ms);
}

txbox_charge txbox_charge_failure(const txbox_call *call, int64_t key, txbox_call_outcome outcome)
{
    txbox_dependency *dependency = call->dependency;
    pthread_mutex_lock(&dependency->gate.lock);
    txbox_failed_call failure = {
        .key = key,
        .says_unavailable = outcome == TXBOX_CALL_UNAVAILABLE,
        .circuit_is_closed = dependency->gate.breaker.state == TXBOX_CLOSED,
        .max_age_us = call->settings.retry_max_age_ms * 1000,
        .now_us = txbox_gate_now_us(&dependency->gate),
    };
    txbox_failure_history *failures =
        txbox_recent_use(&dependency->failures, message_hash(call->tx), sizeof *failures);
    txbox_blame blame = txbox_blame_failure(&dependency->evidence, failures, &failure);
    int64_t count = failures->count;
    pthread_mutex_unlock(&dependency->gate.lock);

    txbox_charge charge = {.is_free = blame == TXBOX_BLAME_OUTAGE,
                           .is_last = is_last_attempt(call, blame)};
    /* An outage spends no attempts, but a call that has a fallback need not wait it out. */
    charge.may_fall_back = charge.is_last || count >= call->settings.retry_max_attempts;
    charge.delay_ms = delay_after(call, charge.is_free, count);
    return charge;
}

bool txbox_charge_has_failed_before(txbox_dependency *dependency, const txbox_tx *tx)
{
    pthread_mutex_lock(&dependency->gate.lock);
    bool has_failed = txbox_recent_find(&dependency->failures, message_hash(tx)) != NULL;
    pthread_mutex_unlock(&dependency->gate.lock);
    return has_failed;
}

void txbox_charge_forget(txbox_dependency *dependency, const txbox_tx *tx, int64_t answered_us)
{
    pthread_mutex_lock(&dependency->gate.lock);
    txbox_recent_forget(&dependency->failures, message_hash(tx));
    if (answered_us != 0)
        txbox_evidence_add_answer(&dependency->evidence, answered_us);
    pthread_mutex_unlock(&dependency->gate.lock);
}
