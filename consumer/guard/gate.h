/* What stands before one handler or dependency, in order: rate limit, bulkhead, circuit breaker,
 * retry budget. It lets an attempt through or says how long to wait; it never fails one.
 * Thread-safe. */
#pragma once

#include "consumer/guard/recent.h"
#include "consumer/tx.h"
#include "core/base/metrics.h"
#include "core/resilience/breaker.h"
#include "core/resilience/bulkhead.h"
#include "core/resilience/retry_budget.h"
#include "core/resilience/waitlist.h"
#include "txbox/dependency.h"

#include <pthread.h>

typedef enum {
    TXBOX_ADMITTED,
    TXBOX_RATE_LIMITED,
    TXBOX_BULKHEAD_FULL,
    TXBOX_CIRCUIT_OPEN,
    TXBOX_OVER_BUDGET,
    TXBOX_ATTEMPT_ENDED, /* by the database, which a global bucket needs */
} txbox_admission;

typedef struct {
    const char *kind; /* "handler" or "dependency" */
    const char *name;
    char *title; /* both */
    const txbox_consumer *consumer;
    _Atomic uint64_t resting_epoch; /* the breaker's plus one while it is at rest, or else 0 */

    pthread_mutex_t lock; /* for all that follows */
    txbox_recent buckets; /* by tenant */
    int64_t sweep_at_us;  /* of the global ones */
    txbox_bulkhead bulkhead;
    txbox_breaker breaker;
    txbox_retry_budget budget;
    txbox_waitlist bulkhead_waitlist, budget_waitlist;

    struct {
        txbox_series *breaker_state, *limit_wait, *retries, *fallbacks, *in_flight;
        txbox_series *turned_away[TXBOX_ATTEMPT_ENDED];
    } series;
} txbox_gate;

/* One passage through a gate. */
typedef struct {
    txbox_tx *tx;
    const txbox_settings *settings;
    txbox_toll toll;
    bool is_retry;
    bool is_under_way; /* the attempt has made calls, which parking it would repeat */
    bool is_unmetered; /* only its failure matters, so a breaker at rest can wave it through */

    /* The gate fills in the rest. */
    txbox_admission admission;
    int64_t wait_us; /* if it was turned away */
    int64_t key;
    int64_t entered_us;
    uint64_t epoch;
    bool is_waved_through; /* with no lock, and with no key or time noted */
} txbox_ticket;

/* `name` must outlive the gate. */
void txbox_gate_init(txbox_gate *gate, const txbox_consumer *consumer, txbox_scope scope,
                     const char *name);
void txbox_gate_destroy(txbox_gate *gate);

/* May sleep briefly for a token. After true, the caller must leave or turn back. */
bool txbox_gate_enter(txbox_gate *gate, txbox_ticket *ticket);

/* Frees the permit and tells the breaker, which a slow success reaches as slow. */
void txbox_gate_leave(txbox_gate *gate, const txbox_ticket *ticket, txbox_seen seen);

/* Nothing was done after all: gives back the tokens too. */
void txbox_gate_turn_back(txbox_gate *gate, const txbox_ticket *ticket);

/* Ends the attempt of a ticket that was turned away, so that its message waits for free. */
txbox_outcome txbox_gate_send_away(txbox_gate *gate, const txbox_ticket *ticket);

/* Counts and logs a fallback that stood in, and marks the attempt as degraded. */
void txbox_gate_note_fallback(txbox_gate *gate, txbox_tx *tx, const char *why);

txbox_log_context txbox_gate_log_context(const txbox_gate *gate, const txbox_tx *tx);

/* What every gate of a consumer goes by: txbox_now_us(), unless a test has advanced it. */
int64_t txbox_gate_now_us(const txbox_gate *gate);
