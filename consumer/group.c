#include "consumer/group.h"

#include "core/base/clock.h"
#include "core/base/memory.h"

/* An attempt that ends just in time still gets this long to commit. */
enum { COMMIT_MIN_MS = 100 };

typedef enum { STEP_NEXT, STEP_STOP, STEP_FAILED } step;

txbox_code txbox_group_wait(txbox_group *group)
{
    txbox_code rc = txbox_pipeline_wait(group->session->pipeline, &group->error);
    group->culprit = txbox_pipeline_culprit(group->session->pipeline);
    return rc;
}

static bool is_held(const txbox_group *group, const txbox_job *job)
{
    if (job->number != 0 && !job->is_in_line)
        return false;
    for (size_t i = 0; i < group->held_count; i++) {
        if (group->held[i] == job->key_hash)
            return true;
    }
    return false;
}

static bool holds_its_key(const txbox_job *job)
{
    if (job->number != 0)
        return job->is_in_line &&
               (job->fate == TXBOX_FATE_STALE || job->fate == TXBOX_FATE_SET_BACK);
    return job->key_hash != 0 &&
           (job->fate == TXBOX_FATE_WAITING ||
            (job->fate == TXBOX_FATE_SET_BACK && !job->ruling->setback.releases_key));
}

static step fail_attempt(txbox_group *group)
{
    const txbox_tx *tx = &group->tx;
    group->error = tx->error;
    group->culprit =
        tx->pipeline_failed ? txbox_pipeline_culprit(group->session->pipeline) : tx->position;
    return STEP_FAILED;
}

static step attempt(txbox_group *group, txbox_job *job)
{
    txbox_tx *tx = &group->tx;
    txbox_session *session = group->session;
    if (tx->has_sent)
        txbox_isolation_separate(&session->isolation, session->pipeline, tx->position,
                                 tx->changed_settings || !group->trusts_survey);

    *tx = (txbox_tx){session, job, group->settings, (int)group->reached, group->count == 1};
    tx->cannot_publish = group->trusts_survey;
    group->has_run = true;
    bool is_done = txbox_attempt_run(tx);
    group->writers += tx->has_sent;
    if (is_done)
        job->fate = tx->is_degraded ? TXBOX_FATE_DEGRADED : TXBOX_FATE_APPLIED;
    else if (tx->has_sent || tx->error.code != TXBOX_OK)
        return fail_attempt(group);
    else if (tx->must_rerun_alone)
        return STEP_STOP;
    else
        txbox_attempt_rule(tx);
    return STEP_NEXT;
}

static step run_handler(txbox_group *group, txbox_job *job)
{
    txbox_session *session = group->session;
    bool is_on_trial = txbox_marks_suspicion(&session->marks, job) == TXBOX_SUSPECTED_STRONGLY;
    if (is_on_trial && job->ruling == NULL &&
        txbox_trial_begin(session, job, group->settings, &group->error) != TXBOX_OK) {
        group->culprit = TXBOX_BY_TXBOX;
        return STEP_FAILED;
    }
    is_on_trial &= job->ruling == NULL;

    step next = STEP_NEXT;
    while (next == STEP_NEXT && job->fate == TXBOX_FATE_OPEN) {
        if (job->ruling != NULL && job->fallback == NULL)
            job->fate = TXBOX_FATE_SET_BACK;
        else
            next = attempt(group, job);
    }
    if (is_on_trial)
        txbox_trial_end(session, job);
    return next;
}

static step decide_fate(txbox_group *group, txbox_job *job)
{
    bool is_fresh = job->number == 0;
    if (job->fate != TXBOX_FATE_OPEN)
        return STEP_NEXT;
    if (!is_fresh && is_held(group, job))
        job->fate = TXBOX_FATE_STALE;
    else if (is_fresh && group->resting_key != 0 && job->key_hash == group->resting_key)
        job->fate = TXBOX_FATE_PUT_BACK;
    else if (txbox_job_screen(job, group->settings))
        job->fate = TXBOX_FATE_SET_BACK;
    else if (job->spills || is_held(group, job))
        job->fate = TXBOX_FATE_WAITING;
    else
        return run_handler(group, job);
    return STEP_NEXT;
}

static int64_t commit_deadline_ms(const txbox_group *group)
{
    if (group->writers == 0)
        return 0;
    int64_t floor_ms = txbox_now_ms() + COMMIT_MIN_MS;
    return MAX(group->tx.deadline_ms, floor_ms);
}

static bool run_and_commit(txbox_group *group)
{
    int64_t stop_ms = txbox_now_ms() + TXBOX_GROUP_BUDGET_MS;
    while (group->reached < group->count) {
        txbox_job *job = group->jobs[group->reached];
        step next = decide_fate(group, job);
        if (next == STEP_FAILED)
            return false;
        if (next == STEP_STOP)
            break;
        if (holds_its_key(job) && !is_held(group, job))
            group->held[group->held_count++] = job->key_hash;
        if (group->may_put_back && txbox_job_returns_soon(job))
            group->resting_key = job->key_hash;
        group->reached++;
        if (txbox_now_ms() >= stop_ms || txbox_pipeline_is_full(group->session->pipeline))
            break;
    }
    txbox_db_set_deadline(group->session->db, commit_deadline_ms(group));
    return txbox_group_close(group) == TXBOX_OK;
}

txbox_group_end txbox_group_run(txbox_group *group)
{
    txbox_session *session = group->session;
    if (txbox_session_connect(session, NULL, &group->error) != TXBOX_OK)
        return TXBOX_GROUP_FAILED;

    group->trusts_survey = txbox_isolation_is_trusted(&session->isolation, group->count);
    group->held = txbox_alloc(group->count, sizeof *group->held);
    txbox_marks_enter(&session->marks, group->jobs[0]);
    bool has_committed = txbox_group_open(group) == TXBOX_OK && run_and_commit(group);
    txbox_marks_leave(&session->marks);
    txbox_db_set_deadline(session->db, 0);
    free(group->held);
    if (!has_committed)
        return txbox_group_recover(group);

    session->backend = 0;
    txbox_marks_settle(&session->marks, session->db, group->jobs, group->reached);
    txbox_meters_report(&session->meters, group->jobs, group->reached);
    return TXBOX_GROUP_COMMITTED;
}
