/* The durable record of calls that must not be made twice. schema/code/calls.sql has the rules.
 *
 *   intent committed --> call made --> outcome committed --> message applied, record deleted
 *
 * A crash before the outcome commits leaves the call in doubt. After that, the stored reply stands
 * in for it.
 */
#pragma once

#include "consumer/tx.h"
#include "txbox/dependency.h"

#include <pthread.h>

enum { TXBOX_CALL_KEY_SIZE = 37 };

/* Of one consumer. Thread-safe. */
typedef struct {
    pthread_mutex_t lock;
    struct txbox_outcome_record *unrecorded; /* known here, but the database was down */
} txbox_intents;

void txbox_intents_init(txbox_intents *intents);
void txbox_intents_destroy(txbox_intents *intents);

typedef enum {
    TXBOX_INTENT_NEW,
    TXBOX_INTENT_SUCCEEDED, /* these two set the call's reply */
    TXBOX_INTENT_REFUSED,
    TXBOX_INTENT_IN_DOUBT,
    TXBOX_INTENT_FAILED, /* the database did, and that has ended the attempt */
} txbox_intent_state;

typedef struct {
    txbox_db *db;
    const char *xact; /* the attempt's transaction */
} txbox_intent;

/* What is known of the call. If it is new and `intends` is set, it is now on record, and
 * txbox_intent_end() must follow. */
txbox_intent_state txbox_intent_begin(txbox_intent *intent, txbox_call *call, bool intends);
void txbox_intent_end(const txbox_intent *intent, const txbox_call *call,
                      txbox_call_outcome outcome);

/* Ends the attempt with a dead letter that only an override replays. Returns TXBOX_REJECT.
 * `why` is NULL for a call that an earlier attempt made. */
txbox_outcome txbox_intent_leave_in_doubt(txbox_tx *tx, const char *dependency, const char *name,
                                          const char *key, const char *why);

/* Before a handler or fallback runs, since it may take a path that never comes to the call. False
 * if the attempt is over: an earlier one left a call in doubt, or the database failed. */
bool txbox_intent_clears(txbox_tx *tx);
