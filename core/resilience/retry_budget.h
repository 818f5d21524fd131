/* Keeps retries to a share of first attempts, so that they cannot multiply the load on something
 * that is already failing. Not thread-safe. */
#pragma once

#include "core/resilience/token_bucket.h"

#include <stdbool.h>

enum {
    TXBOX_BUDGET_MEMORY = 1000,       /* first attempts whose share can be saved up */
    TXBOX_BUDGET_FREE_PER_SECOND = 2, /* so that retries go on when nothing else does */
};

/* Starts as {0}. */
typedef struct {
    double credit;
    txbox_token_bucket free_retries;
} txbox_retry_budget;

/* For each first attempt. A share of 0 is no budget. */
void txbox_retry_budget_earn(txbox_retry_budget *budget, double share);

/* False if the retry must wait. */
bool txbox_retry_budget_spend(txbox_retry_budget *budget, double share, int64_t now_us);
