#include "core/resilience/blame.h"

#include <sys/param.h>

void txbox_evidence_add_answer(txbox_evidence *evidence, int64_t began_us)
{
    evidence->answered_us = MAX(evidence->answered_us, began_us);
    if (began_us > evidence->failing_since_us)
        evidence->failing_keys.count = 0;
}

static void add_failure(txbox_evidence *evidence, txbox_failure_history *failures,
                        const txbox_failed_call *failure)
{
    if (failures->count++ == 0)
        failures->first_us = failure->now_us;
    failures->last_us = failure->now_us;
    if (evidence->answered_us <= failures->first_us)
        evidence->newcomer_failed_us = failure->now_us;
    if (evidence->failing_keys.count == 0)
        evidence->failing_since_us = failure->now_us;
    txbox_few_keys_add(&evidence->failing_keys, failure->key);
    if (!failure->circuit_is_closed || txbox_few_keys_are_several(&evidence->failing_keys))
        evidence->outage_us = failure->now_us;
}

txbox_blame txbox_blame_failure(txbox_evidence *evidence, txbox_failure_history *failures,
                                const txbox_failed_call *failure)
{
    bool has_fresh_evidence = evidence->answered_us > failures->last_us;
    add_failure(evidence, failures, failure);
    if (!failure->circuit_is_closed)
        return TXBOX_BLAME_OUTAGE;

    bool is_singled_out = evidence->answered_us > evidence->newcomer_failed_us;
    bool needs_fresh_evidence =
        failure->says_unavailable || evidence->outage_us >= failures->first_us;
    if (is_singled_out && (has_fresh_evidence || !needs_fresh_evidence))
        return TXBOX_BLAME_MESSAGE;

    bool looks_like_outage = txbox_few_keys_are_several(&evidence->failing_keys) ||
                             (failure->says_unavailable && !is_singled_out);
    int64_t age_us = failure->now_us - MAX(failures->first_us, evidence->failing_since_us);
    if (!looks_like_outage && failure->max_age_us > 0 && age_us >= failure->max_age_us)
        return TXBOX_BLAME_TOO_OLD;
    return TXBOX_BLAME_OUTAGE;
}
