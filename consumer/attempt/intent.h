/* The durable record of calls that must not be made twice. schema/code/calls.sql has the rules.
 *
 *   intent committed --> call made --> outcome committed --> message applied, record deleted
 *
 * Until an intent expires, other attempts wait for its outcome; after that the call is in doubt.
 * Once there is an outcome, the stored reply stands in for the call.
 */
#pragma once

#include "consumer/attempt/call.h"

/* Of one consumer. Thread-safe. */
typedef struct txbox_intents txbox_intents;

txbox_intents *txbox_intents_new(void);
void txbox_intents_free(txbox_intents *intents);

typedef enum {
    TXBOX_INTENT_NEW,
    TXBOX_INTENT_SUCCEEDED, /* these two set the call's reply */
    TXBOX_INTENT_REFUSED,
    TXBOX_INTENT_STOPPED, /* the attempt: by a call in flight or in doubt, or by the database */
} txbox_intent_state;

/* {0} for a call that has none. */
typedef struct {
    int64_t token;
    int64_t deadline_ms; /* for the call, which leaves time to record its outcome */
} txbox_intent;

/* What is known of the call. If it is new and `time_ms` is not negative, it is now on record, and
 * txbox_intent_end() must follow. */
txbox_intent_state txbox_intent_begin(txbox_intent *intent, txbox_call *call, int64_t time_ms);
void txbox_intent_end(const txbox_intent *intent, const txbox_call *call,
                      txbox_call_outcome outcome);

/* Cuts `time_ms` to what the intent still covers: after a freeze, nothing. */
int64_t txbox_intent_limit_ms(const txbox_intent *intent, int64_t time_ms);

/* Ends the attempt with a dead letter that only an override replays. `why` is NULL for a call that
 * an earlier attempt made. */
void txbox_intent_leave_in_doubt(txbox_tx *tx, const char *dependency, const char *name,
                                 const char *key, const char *why);

/* Before a handler or fallback runs, since it may take a path that never comes to the call. False
 * if the attempt is over: an earlier one has a call with no outcome, or the database failed. */
bool txbox_intent_clears(txbox_tx *tx);

/* Saves the outcomes that could not be recorded when they became known. */
txbox_code txbox_intents_catch_up(const txbox_consumer *consumer, txbox_db *db, txbox_error *err);
