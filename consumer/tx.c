/* An attempt's outcome, memory and circumstances. */
#include "consumer/attempt.h"

#include "core/base/clock.h"
#include "core/base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <utlist.h>

typedef struct txbox_scratch_block {
    struct txbox_scratch_block *next;
    max_align_t space[];
} scratch_block;

static txbox_outcome conclude(txbox_tx *tx, txbox_outcome outcome, const char *reason,
                              int64_t delay_ms, const char *format, va_list arguments)
    __attribute__((format(printf, 5, 0)));

static txbox_outcome conclude(txbox_tx *tx, txbox_outcome outcome, const char *reason,
                              int64_t delay_ms, const char *format, va_list arguments)
{
    static const char *const usual_reasons[] = {"done", "retry", "rejected", "postponed",
                                                "unavailable"};
    txbox_conclusion *conclusion = &tx->conclusion;
    if (tx->insists)
        return outcome;
    conclusion->outcome = outcome;
    conclusion->delay_ms = delay_ms;
    vsnprintf(conclusion->text, sizeof conclusion->text, format, arguments);
    if (reason != NULL || !tx->has_own_reason)
        snprintf(conclusion->reason, sizeof conclusion->reason, "%s",
                 reason != NULL ? reason : usual_reasons[outcome - TXBOX_DONE]);
    return outcome;
}

#define RETURN_CONCLUSION(outcome, reason, delay_ms)                                   \
    va_list arguments;                                                                 \
    va_start(arguments, format);                                                       \
    txbox_outcome result = conclude(tx, outcome, reason, delay_ms, format, arguments); \
    va_end(arguments);                                                                 \
    return result

txbox_outcome txbox_tx_conclude(txbox_tx *tx, txbox_outcome outcome, const char *reason,
                                int64_t delay_ms, const char *format, ...)
{
    RETURN_CONCLUSION(outcome, reason, delay_ms);
}

txbox_outcome txbox_retry(txbox_tx *tx, const char *format, ...)
{
    RETURN_CONCLUSION(TXBOX_RETRY, NULL, 0);
}

txbox_outcome txbox_retry_after(txbox_tx *tx, int64_t delay_ms, const char *format, ...)
{
    RETURN_CONCLUSION(TXBOX_RETRY, NULL, delay_ms);
}

txbox_outcome txbox_reject(txbox_tx *tx, const char *format, ...)
{
    RETURN_CONCLUSION(TXBOX_REJECT, NULL, 0);
}

txbox_outcome txbox_postpone(txbox_tx *tx, int64_t delay_ms, const char *format, ...)
{
    RETURN_CONCLUSION(TXBOX_POSTPONE, NULL, delay_ms);
}

txbox_outcome txbox_unavailable(txbox_tx *tx, const char *format, ...)
{
    RETURN_CONCLUSION(TXBOX_BLOCKED, NULL, 0);
}

void txbox_set_reason(txbox_tx *tx, const char *code)
{
    if (tx->insists || code == NULL || code[0] == '\0')
        return;
    /* Replay treats these as txbox's own findings, and would refuse to run the message. */
    bool is_taken = strcmp(code, "conflict") == 0 || strcmp(code, "in_doubt") == 0 ||
                    strcmp(code, "no_id") == 0;
    snprintf(tx->conclusion.reason, sizeof tx->conclusion.reason, "%s%s",
             is_taken ? "handler_" : "", code);
    tx->has_own_reason = true;
}

void txbox_tx_insist(txbox_tx *tx)
{
    tx->insists = true;
}

bool txbox_tx_is_going(const txbox_tx *tx)
{
    return tx->error.code == TXBOX_OK && !tx->insists && !tx->must_rerun_alone;
}

void txbox_tx_fail(txbox_tx *tx, const txbox_error *err)
{
    if (tx->error.code == TXBOX_OK)
        tx->error = *err;
}

void txbox_tx_misuse(txbox_tx *tx, const char *format, ...)
{
    txbox_error err = {TXBOX_INVALID};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err.text, sizeof err.text, format, arguments);
    va_end(arguments);
    txbox_tx_fail(tx, &err);
}

const txbox_error *txbox_tx_error(const txbox_tx *tx)
{
    static const txbox_error stopped = {TXBOX_UNAVAILABLE, "",
                                        "the message will run again, in a transaction of its own"};
    return tx->error.code != TXBOX_OK ? &tx->error : tx->must_rerun_alone ? &stopped : NULL;
}

bool txbox_tx_require_alone(txbox_tx *tx)
{
    tx->must_rerun_alone = !tx->is_alone;
    tx->job->runs_alone = true;
    return tx->is_alone;
}

bool txbox_tx_require_alone_always(txbox_tx *tx)
{
    tx->job->handler->runs_alone = true;
    return txbox_tx_require_alone(tx);
}

bool txbox_tx_prepare_call(txbox_tx *tx)
{
    return txbox_tx_require_alone_always(tx) && txbox_tx_flush(tx);
}

bool txbox_tx_has_calls(const txbox_tx *tx)
{
    return tx->job->has_calls;
}

void txbox_tx_note_call(txbox_tx *tx)
{
    tx->job->has_calls = true;
}

bool txbox_tx_predates_upgrade(const txbox_tx *tx)
{
    return tx->job->predates_upgrade;
}

void txbox_tx_pause_watch(txbox_tx *tx)
{
    txbox_watch_end(tx->session->watch);
}

void txbox_tx_resume_watch(txbox_tx *tx)
{
    txbox_watch_begin(tx->session->watch, tx->job,
                      txbox_now_ms() + txbox_time_left_ms(tx) + tx->settings->attempt_grace_ms);
}

txbox_db *txbox_tx_side_db(txbox_tx *tx)
{
    txbox_error err;
    txbox_tx_pause_watch(tx); /* connecting has a deadline of its own */
    txbox_db *db = txbox_session_side_db(tx->session, &err);
    txbox_tx_resume_watch(tx);
    if (db != NULL)
        txbox_db_set_deadline(db, tx->deadline_ms);
    else
        txbox_tx_fail(tx, &err);
    return db;
}

void txbox_tx_limit_attempts(txbox_tx *tx, int64_t max_attempts)
{
    tx->conclusion.max_attempts = max_attempts;
}

void txbox_tx_offer_fallback(txbox_tx *tx, txbox_handler_fn fallback)
{
    tx->fallback = fallback;
}

void txbox_tx_mark_degraded(txbox_tx *tx)
{
    tx->is_degraded = true;
}

void *txbox_scratch(txbox_tx *tx, size_t size)
{
    /* In units, so that no size can wrap around. */
    scratch_block *block = txbox_alloc(size / sizeof(max_align_t) + 2, sizeof(max_align_t));
    LL_PREPEND(tx->scratch, block);
    return block->space;
}

void txbox_tx_free_scratch(txbox_tx *tx)
{
    for (scratch_block *block; (block = tx->scratch) != NULL; free(block))
        tx->scratch = block->next;
}

int64_t txbox_attempt(const txbox_tx *tx)
{
    return tx->job->attempts + 1;
}

int64_t txbox_time_left_ms(const txbox_tx *tx)
{
    int64_t left_ms = tx->deadline_ms - txbox_now_ms();
    return MAX(left_ms, 0);
}

void *txbox_worker_state(const txbox_tx *tx)
{
    return tx->session->worker_state;
}

txbox_handler *txbox_tx_handler(const txbox_tx *tx)
{
    return tx->job->handler;
}

const txbox_message *txbox_tx_message(const txbox_tx *tx)
{
    return tx->job->message;
}

const txbox_settings *txbox_tx_settings(const txbox_tx *tx)
{
    return tx->settings;
}

const char *txbox_tx_parked_reason(const txbox_tx *tx)
{
    return tx->job->reason;
}

int64_t txbox_tx_failing_ms(const txbox_tx *tx)
{
    return tx->job->failing_since_ms != 0 ? txbox_now_ms() - tx->job->failing_since_ms : 0;
}

txbox_log_context txbox_tx_log_context(const txbox_tx *tx)
{
    return (txbox_log_context){.consumer = tx->session->consumer->name,
                               .message = tx->job->message,
                               .attempt = txbox_attempt(tx),
                               .time_left_ms = txbox_time_left_ms(tx)};
}
