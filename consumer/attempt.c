#include "consumer/attempt.h"

#include "consumer/guard/guard.h"
#include "core/base/clock.h"

#include <inttypes.h>

/* For a handler that returns a bare constant, or another outcome than it last asked for. */
static void accept_outcome(txbox_tx *tx, txbox_outcome outcome)
{
    if (tx->insists || outcome == tx->conclusion.outcome)
        return;
    if (outcome == TXBOX_DONE)
        tx->conclusion.outcome = TXBOX_DONE;
    else if (outcome == TXBOX_RETRY || outcome == TXBOX_REJECT || outcome == TXBOX_POSTPONE ||
             outcome == TXBOX_BLOCKED)
        txbox_tx_conclude(tx, outcome, NULL, 0, "the handler gave no reason");
    else
        txbox_tx_conclude(tx, TXBOX_RETRY, "bad_outcome", 0,
                          "the handler returned %d, which is no txbox_outcome; return TXBOX_DONE, "
                          "or what txbox_retry() and its like return",
                          (int)outcome);
}

static void call(txbox_tx *tx)
{
    txbox_job *job = tx->job;
    txbox_watch_begin(tx->session->watch, job, tx->deadline_ms + tx->settings->attempt_grace_ms);
    tx->conclusion.outcome = TXBOX_DONE;
    tx->is_degraded = job->fallback != NULL;
    accept_outcome(tx, job->fallback != NULL ? job->fallback(tx, job->message, job->handler->user)
                                             : txbox_guard_run(tx));
    txbox_tx_free_rows(tx);
    txbox_tx_free_scratch(tx);
    txbox_watch_end(tx->session->watch);
}

bool txbox_attempt_run(txbox_tx *tx)
{
    int64_t start_us = txbox_now_us();
    tx->deadline_ms = start_us / 1000 + tx->settings->attempt_timeout_ms;
    call(tx);
    int64_t end_us = txbox_now_us();
    txbox_series_observe(tx->session->meters.handler_seconds, (double)(end_us - start_us) / 1e6);

    bool is_done = tx->conclusion.outcome == TXBOX_DONE;
    if (tx->is_late || (is_done && txbox_tx_is_going(tx) && end_us / 1000 > tx->deadline_ms))
        txbox_attempt_time_out(tx);
    else if (end_us / 1000 > tx->deadline_ms && tx->error.code == TXBOX_OK)
        tx->is_late = true;

    is_done =
        tx->conclusion.outcome == TXBOX_DONE && tx->error.code == TXBOX_OK && !tx->must_rerun_alone;
    if (is_done)
        txbox_tx_send_buffered(tx);
    else
        txbox_tx_drop_buffered(tx);
    return is_done;
}

void txbox_attempt_time_out(txbox_tx *tx)
{
    tx->is_late = true;
    tx->error.code = TXBOX_OK;
    if (!tx->insists || tx->conclusion.outcome == TXBOX_DONE)
        txbox_conclude(&tx->conclusion, TXBOX_RETRY, "timeout",
                       "the attempt took longer than attempt.timeout (%" PRId64 " ms)",
                       tx->settings->attempt_timeout_ms);
}

void txbox_attempt_rule(txbox_tx *tx)
{
    txbox_job *job = tx->job;
    if (tx->is_late)
        txbox_meters_report_timeout(&tx->session->meters, job);

    /* A fallback that fails leaves the handler's failure standing, unless it rejects. */
    if (job->fallback != NULL && tx->conclusion.outcome != TXBOX_REJECT) {
        job->fallback = NULL;
        return;
    }
    txbox_job_rule(job, tx->settings, &tx->conclusion);
    job->ruling->time_left_ms = txbox_time_left_ms(tx);
    bool is_spent =
        tx->conclusion.outcome == TXBOX_RETRY && job->ruling->setback.state == TXBOX_PARKED_DEAD;
    if (is_spent)
        job->fallback = tx->fallback;
}
