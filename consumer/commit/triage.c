#include "consumer/commit/triage.h"

#include "consumer/attempt/suspects.h"
#include "consumer/guard/guards.h"

/* The nearest earlier job of its key that counts for its order, or NULL. */
static const txbox_job *job_ahead(txbox_job *const *jobs, size_t index)
{
    const txbox_job *job = jobs[index];
    while (index-- > 0 && txbox_job_shares_key(job, jobs[index])) {
        if (jobs[index]->result != TXBOX_RESULT_DUPLICATE)
            return jobs[index];
    }
    return NULL;
}

/* No message is applied before each earlier one of its key is claimed, and a failed one is claimed
 * only when the group closes. */
static bool must_wait(const txbox_job *ahead)
{
    return ahead->state == TXBOX_JOB_QUEUED ||
           (ahead->result == TXBOX_RESULT_FAILED && ahead->state != TXBOX_JOB_SETTLED &&
            (!txbox_job_holds_key(ahead) || (ahead->number == 0 && txbox_job_returns_soon(ahead))));
}

static void block(txbox_job *job, const char *reason, int64_t delay_ms, const char *text)
{
    txbox_failure failure;
    txbox_failure_set(&failure, TXBOX_FAILURE_BLOCK, reason, "%s", text);
    failure.least_delay_ms = delay_ms;
    txbox_job_fail(job, &failure);
}

/* True if its fallback is to be tried first. */
static bool settle_failure(txbox_job *job, const txbox_settings *settings, bool may_run)
{
    txbox_failure *failure = job->failure;
    txbox_failure_decide(failure, settings, job->attempts, txbox_job_failing_ms(job));
    if (job->handler != NULL)
        txbox_outage_excuse(&job->handler->guard->outage, settings, job);
    else if (failure->kind == TXBOX_FAILURE_BLOCK)
        failure->parked.releases_key = !settings->dead_letter_holds_key;

    bool is_dead = failure->parked.state == TXBOX_PARKED_DEAD;
    if (is_dead && txbox_outage_awaits(settings, job)) {
        txbox_job_requeue(job); /* until it has been weighed with the rest of its group */
        return false;
    }
    if (is_dead && may_run && job->handler != NULL && failure->kind == TXBOX_FAILURE_RETRY &&
        job->handler->fallback != NULL && !failure->has_tried_fallback)
        return true;
    txbox_job_finish(job, TXBOX_RESULT_FAILED);
    return false;
}

bool txbox_triage(txbox_job *const *jobs, size_t index, const txbox_settings *settings,
                  bool may_run)
{
    txbox_job *job = jobs[index];
    const txbox_job *ahead = job_ahead(jobs, index);
    bool is_held = job->facts.key_is_held || (ahead != NULL && txbox_job_holds_key(ahead));
    if (ahead != NULL && must_wait(ahead)) {
        txbox_job_requeue(job);
        return false;
    }
    if (job->number != 0 && job->is_in_line && is_held) {
        txbox_job_finish(job, TXBOX_RESULT_STALE);
        return false;
    }
    if (txbox_job_screen(job))
        return settle_failure(job, settings, false);

    if (is_held || (!may_run && job->handler != NULL)) {
        txbox_job_finish(job, TXBOX_RESULT_FOLLOWER);
        return false;
    }
    if (job->handler == NULL)
        block(job, TXBOX_REASON_NO_HANDLER, 1,
              "it waits for an instance with a handler for its topic and type");
    else if (job->suspicion == TXBOX_SUSPECTED_STRONGLY && !txbox_job_is_on_trial(job) &&
             job->failure == NULL)
        block(job, TXBOX_REASON_SUSPECT, 0,
              "it was running when a process died, so it waits to run by itself");

    if (job->transaction != NULL) {
        txbox_job_finish(job, TXBOX_RESULT_APPLIED);
        return false;
    }
    return job->failure == NULL || settle_failure(job, settings, may_run);
}
