/* What a failed call costs its message, by the rules of core/resilience/blame.h. Thread-safe. */
#pragma once

#include "consumer/guard/guards.h"

typedef struct {
    bool is_free; /* an outage, which spends no attempt */
    bool is_last;
    bool may_fall_back;
    int64_t delay_ms;
} txbox_charge;

/* Remembers the failure. */
txbox_charge txbox_charge_failure(txbox_dependency *dependency, const txbox_permit *permit,
                                  txbox_call_outcome outcome);

bool txbox_charge_has_failed_before(txbox_dependency *dependency, const txbox_job *job);

/* Forgets the message's failures. `answered_us` is when its call began if the dependency answered
 * it, which is evidence against messages that fail; or else 0. */
void txbox_charge_forget(txbox_dependency *dependency, const txbox_job *job, int64_t answered_us);
