/* The state behind guard.h and txbox/dependency.h. */
#pragma once

#include "consumer/guard/gate.h"
#include "consumer/guard/intent.h"
#include "core/resilience/blame.h"

enum { TXBOX_CALL_OUTCOMES = TXBOX_CALL_UNKNOWN - TXBOX_CALL_SUCCESS + 1 };

/* Of one handler. */
typedef struct txbox_guard {
    txbox_gate gate;
    txbox_toll (*toll)(const txbox_message *msg, void *user);
    _Atomic int64_t turned_away_in_a_row; /* of messages fresh from the broker */
    _Atomic int64_t stalled_until_us;
} txbox_guard;

typedef struct txbox_dependency {
    char *name;
    bool is_idempotent;
    txbox_gate gate;
    txbox_call_fn stub; /* a test's */
    void *stub_user;

    /* Under the gate's lock. */
    txbox_settings settings;
    txbox_evidence evidence;
    txbox_recent failures; /* txbox_failure_history, by message */

    struct {
        txbox_series *calls[TXBOX_CALL_OUTCOMES], *timeouts, *seconds;
    } series;
    struct txbox_dependency *next;
} txbox_dependency;

/* Of one consumer. */
typedef struct txbox_guards {
    txbox_dependency *dependencies;
    txbox_intents intents;

    /* For txbox_testing.h. */
    int64_t clock_ahead_us;
    bool is_rehearsing; /* only stubs are called, and nothing is written */
} txbox_guards;

/* NULL if none has that name. */
txbox_dependency *txbox_guards_find_dependency(const txbox_guards *guards, const char *name);

/* The calls of one run of a handler or its fallback. Starts as {0}. */
typedef struct {
    struct txbox_answered_call *answered;
    int64_t timeout_ms; /* the attempt's */
    bool is_calling;

    bool is_over; /* a call has ended the attempt */
    txbox_outcome verdict;
    int64_t stall_us; /* how long any other message would be turned away too */
} txbox_calls;

/* Runs `handle`, with txbox_dependency_call() open to it. */
txbox_outcome txbox_calls_run(txbox_calls *calls, txbox_tx *tx, txbox_handler_fn handle);

/* 0 unless the ticket was turned away for a reason that holds for every message. */
static inline int64_t txbox_ticket_stall_us(const txbox_ticket *ticket)
{
    bool is_personal =
        ticket->admission == TXBOX_OVER_BUDGET ||
        (ticket->admission == TXBOX_RATE_LIMITED && ticket->settings->limit_per_tenant);
    return is_personal ? 0 : ticket->wait_us;
}
