/* Running a handler once. Its statements are buffered until it waits for one or returns, so that
 * a handler which gives up early leaves nothing to undo. */
#pragma once

#include "consumer/ruling.h"
#include "consumer/session.h"
#include "consumer/tx.h"

struct txbox_tx {
    txbox_session *session;
    txbox_job *job;
    const txbox_settings *settings;
    int position; /* in its group */
    bool is_alone;
    int64_t deadline_ms;

    struct txbox_buffered_statement *buffered;
    size_t buffered_bytes;
    txbox_rows *rows;
    struct txbox_scratch_block *scratch;

    bool has_sent; /* only a rollback can undo it now */
    bool changed_settings;
    bool cannot_publish; /* none of its statements so far could call txbox.publish() */
    bool has_sent_cause;
    bool must_rerun_alone; /* it stopped, to run again with a transaction to itself */
    bool is_late;
    bool insists;
    bool is_degraded;
    bool has_own_reason;

    txbox_error error;    /* sticky */
    bool pipeline_failed; /* the error may be another message's */
    txbox_conclusion conclusion;

    txbox_handler_fn fallback;
};

/* `tx` has its first five fields set, perhaps `cannot_publish`, and the rest zero. Runs the job's
 * fallback if it has one, and otherwise its handler. True if that ended in TXBOX_DONE, with its
 * statements in the pipeline. */
bool txbox_attempt_run(txbox_tx *tx);

/* Concludes that it ran out of time, unless it insists on something else. */
void txbox_attempt_time_out(txbox_tx *tx);

/* Gives the job the ruling, and perhaps the fallback, that follow from the conclusion. */
void txbox_attempt_rule(txbox_tx *tx);

/* For the files that implement txbox_tx. */

/* False once later statements are to do nothing. */
bool txbox_tx_is_going(const txbox_tx *tx);

/* As txbox_tx_require_alone(), and all of the handler's later messages run alone too. */
bool txbox_tx_require_alone_always(txbox_tx *tx);

/* A mistake in the handler's use of the library. */
void txbox_tx_misuse(txbox_tx *tx, const char *format, ...) TXBOX_PRINTF(2);

/* Fails the attempt if the value is a part of the message, as text that a NUL cuts short. */
void txbox_tx_refuse_cut_text(txbox_tx *tx, const txbox_value *value);

/* Tells txbox.publish() which message is being handled, so that it derives its ids from that. */
void txbox_tx_send_cause(txbox_tx *tx);

void txbox_tx_send_buffered(txbox_tx *tx);
void txbox_tx_drop_buffered(txbox_tx *tx);

/* Takes over the result, until the handler returns. */
const txbox_rows *txbox_rows_new(txbox_tx *tx, PGresult *result);

void txbox_tx_free_rows(txbox_tx *tx);
void txbox_tx_free_scratch(txbox_tx *tx);
