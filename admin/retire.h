/* Retiring a consumer. Both calls refuse one that is running or has parked messages, as
 * TXBOX_INVALID, and one that has never run, as TXBOX_NOT_FOUND. */
#pragma once

#include "core/store/db.h"

typedef struct {
    const char *consumer;
    const char *why; /* may be NULL */
    bool forgets;    /* its claims and recorded calls too, which otherwise stay */
} txbox_retirement;

/* Changes nothing. */
txbox_code txbox_retire_check(txbox_db *db, const char *consumer, txbox_error *err);

/* Claims go in short transactions. `forgotten` counts them, and is right after an error too. */
txbox_code txbox_retire(txbox_db *db, const txbox_retirement *retirement, int64_t *forgotten,
                        txbox_error *err);
