/* What stands before one handler or dependency, in order: rate limit, bulkhead, circuit breaker,
 * retry budget. It lets an attempt through or says how long to wait; it never fails one.
 * Thread-safe. */
#pragma once

#include "consumer/guard/permit.h"
#include "core/base/log.h"

/* `name` must outlive the gate. */
void txbox_gate_init(txbox_gate *gate, const txbox_consumer *consumer, txbox_scope scope,
                     const char *name);
void txbox_gate_destroy(txbox_gate *gate);

/* May sleep briefly for a token. After true, the caller must leave or turn back. */
bool txbox_gate_enter(txbox_gate *gate, txbox_permit *permit);

/* Frees its place and tells the breaker, which a slow success reaches as slow. */
void txbox_gate_leave(txbox_gate *gate, const txbox_permit *permit, txbox_seen seen);

/* Nothing was done after all: gives back the tokens too. */
void txbox_gate_turn_back(txbox_gate *gate, const txbox_permit *permit);

/* For a permit that was refused: how its message waits, at no cost. */
void txbox_gate_send_away(txbox_gate *gate, const txbox_permit *permit, txbox_failure *failure);

/* 0 unless it was refused for a reason that holds for every message. */
int64_t txbox_permit_stall_us(const txbox_permit *permit);

/* Counts and logs a fallback that stood in. */
void txbox_gate_note_fallback(txbox_gate *gate, const txbox_permit *permit, const char *why);

txbox_log_context txbox_gate_log_context(const txbox_gate *gate, const txbox_permit *permit);
