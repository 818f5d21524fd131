/* Whose fault a failed call is: the message's, or an outage's. Not thread-safe.
 *
 * One failure cannot tell, so a message's first is always free. It is charged for a later one only
 * on evidence: a call for another message began after the last newcomer failed, and was answered.
 * With no other traffic there is no evidence, and only a limit on age ends the retries. A message
 * that has been through an outage needs a new answer for every charge, or the next outage could
 * finish it.
 */
#pragma once

#include "core/resilience/few_keys.h"

/* Of one dependency. Starts as {0}. */
typedef struct {
    int64_t answered_us;        /* when the latest call that got an answer began */
    int64_t newcomer_failed_us; /* the latest failure of a message that no answer had singled out */
    int64_t failing_since_us;   /* the first failure since the last answer */
    int64_t outage_us;          /* the latest failure among several keys, or in an open circuit */
    txbox_few_keys failing_keys;
} txbox_evidence;

/* Of one message with one dependency. Starts as {0}. */
typedef struct {
    int64_t count;
    int64_t first_us, last_us;
} txbox_failure_history;

typedef struct {
    int64_t key;
    bool says_unavailable; /* the dependency owned up, so each charge needs fresh evidence */
    bool circuit_is_closed;
    int64_t max_age_us; /* 0 is no limit */
    int64_t now_us;
} txbox_failed_call;

typedef enum { TXBOX_BLAME_OUTAGE, TXBOX_BLAME_MESSAGE, TXBOX_BLAME_TOO_OLD } txbox_blame;

void txbox_evidence_add_answer(txbox_evidence *evidence, int64_t began_us);

/* Adds the failure to both records, and judges it. */
txbox_blame txbox_blame_failure(txbox_evidence *evidence, txbox_failure_history *failures,
                                const txbox_failed_call *failure);
