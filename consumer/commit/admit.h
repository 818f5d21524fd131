/* A group's first round trip: asking which messages are to run, leasing the parked ones, and
 * marking them all. It takes no lock that outlasts it. */
#pragma once

#include "consumer/attempt/suspects.h"
#include "consumer/commit/combiner.h"

/* Moves queued jobs on, and finishes the duplicates and the stale. Those that it leaves queued are
 * for another time. The caller releases `mark`, even after an error. */
txbox_code txbox_admit(txbox_combiner *combiner, txbox_suspects *suspects,
                       const txbox_settings *settings, txbox_job *const *jobs, size_t count,
                       txbox_mark **mark, txbox_error *err);
