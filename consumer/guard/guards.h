/* What guards a consumer's handlers and dependencies. */
#pragma once

#include "consumer/guard/gate.h"
#include "consumer/guard/outage.h"
#include "core/resilience/blame.h"

enum { TXBOX_CALL_OUTCOMES = TXBOX_CALL_UNKNOWN - TXBOX_CALL_SUCCESS + 1 };

/* Of one handler. */
typedef struct txbox_guard {
    txbox_gate gate;
    txbox_outage outage;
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
} txbox_guards;

/* Once, after the settings are loaded and before any handler runs. Refuses a setting given for a
 * dependency that was not declared. */
txbox_code txbox_guards_start(txbox_consumer *consumer, txbox_error *err);

/* Once no handler runs. Also for a consumer that never started. */
void txbox_guards_free(txbox_consumer *consumer);

/* NULL if none has that name. */
txbox_dependency *txbox_guards_find_dependency(const txbox_guards *guards, const char *name);

/* True if these settings look at each of a handler's runs, and not only at its failures. */
bool txbox_guard_meters_runs(const txbox_settings *settings);

/* After each run. `stall_us` is how long any other message would be turned away too. */
void txbox_guard_note_stall(txbox_guard *guard, const txbox_job *job, int64_t stall_us);

/* True while every handler turns new messages away, so that fetching more would only park them.
 * Parked messages must still be run. Ends by itself, with no wake-up. Cheap; from any thread. */
bool txbox_guards_are_stalled(const txbox_consumer *consumer);

const char *txbox_call_outcome_name(txbox_call_outcome outcome);
