/* Running jobs in as few transactions as their failures allow. */
#pragma once

#include "consumer/session.h"

typedef struct {
    txbox_job **jobs; /* of one lane; those of one key in order, and all fresh or all parked */
    size_t count;
    size_t lane;
    bool may_put_back; /* a key's jobs are together, and the caller knows TXBOX_FATE_PUT_BACK */

    /* Set by the run. */
    size_t settled;     /* jobs[0..settled) have their fate; the rest must be run again */
    bool had_trouble;   /* a transaction was rolled back */
    bool was_contended; /* jobs[settled] was in a group that waited too long for a lock */
    bool was_quick;
} txbox_batch;

/* Runs at least one transaction, and stops early rather than take long. An error means that
 * PostgreSQL cannot be used for now. */
txbox_code txbox_batch_run(txbox_batch *batch, txbox_session *session, txbox_error *err);
