#include "core/resilience/retry_budget.h"

#include <math.h>

void txbox_retry_budget_earn(txbox_retry_budget *budget, double share)
{
    budget->credit = fmin(budget->credit + share, share * TXBOX_BUDGET_MEMORY);
}

bool txbox_retry_budget_spend(txbox_retry_budget *budget, double share, int64_t now_us)
{
    const txbox_rate free_rate = {.per_second = TXBOX_BUDGET_FREE_PER_SECOND};
    if (share <= 0)
        return true;
    if (budget->credit >= 1) {
        budget->credit--;
        return true;
    }
    if (txbox_token_bucket_wait_us(&budget->free_retries, free_rate, 1, now_us) > 0)
        return false;
    txbox_token_bucket_take(&budget->free_retries, free_rate, 1, now_us);
    return true;
}
