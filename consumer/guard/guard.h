/* Rate limits, breakers, retry budgets and fallbacks, as the rest of the consumer sees them. */
#pragma once

#include "consumer/tx.h"

/* Once, after the settings are loaded and before any handler runs. Refuses a setting given for a
 * dependency that was not declared. */
txbox_code txbox_guards_start(txbox_consumer *consumer, txbox_error *err);

/* Once no handler runs. Also for a consumer that never started. */
void txbox_guards_free(txbox_consumer *consumer);

/* Calls the attempt's handler, or else concludes that its message must wait. With no limit set
 * and no recent failure, it takes no lock and reads no clock. */
txbox_outcome txbox_guard_run(txbox_tx *tx);

/* True if these settings need a handler's messages to run alone. In a group, a message's errors and
 * its time show only at the end, and it may be run again for a neighbour's sake. */
bool txbox_guard_meters_runs(const txbox_settings *settings);

/* True while every handler turns new messages away, so that fetching more would only park them.
 * Parked messages must still be run. Ends by itself, with no wake-up. Cheap; from any thread. */
bool txbox_guards_are_stalled(const txbox_consumer *consumer);
