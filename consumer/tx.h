/* One attempt at one message, as the library's own code sees it. */
#pragma once

#include "consumer/consumer.h"
#include "core/base/log.h"
#include "core/store/db.h"

txbox_handler *txbox_tx_handler(const txbox_tx *tx);
const txbox_message *txbox_tx_message(const txbox_tx *tx);
txbox_log_context txbox_tx_log_context(const txbox_tx *tx);

/* The handler's, as they were when the attempt began. */
const txbox_settings *txbox_tx_settings(const txbox_tx *tx);

/* NULL for a message fresh from the broker; "" for one that was parked only as a follower. */
const char *txbox_tx_parked_reason(const txbox_tx *tx);

/* Since the message first failed, or was last replayed; else 0. */
int64_t txbox_tx_failing_ms(const txbox_tx *tx);

/* Whether the message has a call on record. Applying it deletes those that were known or noted. */
bool txbox_tx_has_calls(const txbox_tx *tx);
void txbox_tx_note_call(txbox_tx *tx);

/* Whether 0.1 may have made calls for the message. */
bool txbox_tx_predates_upgrade(const txbox_tx *tx);

/* Runs the statements so far. False if the attempt has stopped. */
bool txbox_tx_flush(txbox_tx *tx);

/* Around a wait of txbox's own that may outlast the deadline, and must not pass for a hang. */
void txbox_tx_pause_watch(txbox_tx *tx);
void txbox_tx_resume_watch(txbox_tx *tx);

/* False if the message shares its transaction. The attempt then stops, to run again alone at no
 * cost. */
bool txbox_tx_require_alone(txbox_tx *tx);

/* Readies the attempt for a call outside the database: the message has its transaction to itself,
 * and its statements so far have run. On false, make no call and return from the handler: what it
 * returns is ignored, and if it only had company, it runs again alone at no cost. */
bool txbox_tx_prepare_call(txbox_tx *tx);

/* This worker's second connection, outside the handler's transaction and bounded by the attempt's
 * deadline. NULL if it cannot connect, which ends the attempt as an outage. */
txbox_db *txbox_tx_side_db(txbox_tx *tx);

/* A sticky error, classified like that of a statement. An outage code spends no attempt. */
void txbox_tx_fail(txbox_tx *tx, const txbox_error *err);

/* Records why the attempt ends, and returns `outcome`. `delay_ms` is the least wait. */
txbox_outcome txbox_tx_conclude(txbox_tx *tx, txbox_outcome outcome, const char *reason,
                                int64_t delay_ms, const char *format, ...) TXBOX_PRINTF(5);

/* Makes the last txbox_tx_conclude() final, whatever the handler returns and even past the
 * deadline. Later statements do nothing. */
void txbox_tx_insist(txbox_tx *tx);

/* Replaces the handler's `retry.max_attempts` for this attempt. */
void txbox_tx_limit_attempts(txbox_tx *tx, int64_t max_attempts);

/* If this attempt fails and no retry is left, its writes are undone and `fallback` runs in a fresh
 * one. Its success is recorded as degraded. */
void txbox_tx_offer_fallback(txbox_tx *tx, txbox_handler_fn fallback);

/* Records this attempt's success as degraded. */
void txbox_tx_mark_degraded(txbox_tx *tx);
