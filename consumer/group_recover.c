/* After a group fails. Only a message that fails with a transaction to itself is charged; in
 * company, a failure only says who must run alone. */
#include "consumer/group.h"

/* Trouble that costs no attempt can still be one message's doing. It is singled out, and in the
 * end waits in parking, so that it holds back only its own key. */
enum { FREE_RERUNS_IN_COMPANY = 2, FREE_RERUNS_MAX = 5 };

static void single_out(const txbox_group *group)
{
    for (size_t i = 0; i < group->count; i++)
        group->jobs[i]->runs_alone |= group->culprit < 0 || (size_t)group->culprit == i;
}

static void count_free_rerun(const txbox_group *group)
{
    for (size_t i = 0; i < group->count; i++)
        group->jobs[i]->runs_alone |= ++group->jobs[i]->free_reruns >= FREE_RERUNS_IN_COMPANY;
}

static txbox_group_end rerun_free(txbox_group *group)
{
    txbox_error_class class = txbox_error_classify(&group->error);
    if (group->has_run || class == TXBOX_ERROR_CONTENTION)
        count_free_rerun(group);

    txbox_job *job = group->jobs[0];
    if (group->count == 1 && group->has_run && job->ruling == NULL &&
        job->free_reruns >= FREE_RERUNS_MAX) {
        txbox_conclusion conclusion = {0};
        txbox_conclude_from_error(&conclusion, &group->error);
        conclusion.outcome = TXBOX_BLOCKED;
        txbox_job_rule(job, group->settings, &conclusion);
    }
    return class == TXBOX_ERROR_CONTENTION ? TXBOX_GROUP_CONTENDED : TXBOX_GROUP_FAILED;
}

static txbox_group_end charge(txbox_group *group)
{
    if (group->count > 1) {
        single_out(group);
    } else {
        txbox_attempt_rule(&group->tx);
        /* Parking it needs no transaction of its own. */
        group->jobs[0]->runs_alone = group->jobs[0]->fallback != NULL;
    }
    return TXBOX_GROUP_RERUN;
}

/* Silence alone cannot tell a slow statement from a lock or a dead network. The server can. */
static txbox_group_end recover_from_silence(txbox_group *group)
{
    bool was_working = false;
    txbox_error err;
    if (txbox_session_connect(group->session, &was_working, &err) != TXBOX_OK || !was_working)
        return rerun_free(group);
    group->culprit = TXBOX_BY_ANY_MESSAGE;
    txbox_attempt_time_out(&group->tx);
    return charge(group);
}

static bool learns_from(txbox_group *group)
{
    if (strcmp(group->error.sqlstate, TXBOX_SQLSTATE_SHARED_TEMPORARY) == 0) {
        group->tx.job->handler->runs_alone = true;
        single_out(group);
        return true;
    }
    if (strcmp(group->error.sqlstate, TXBOX_SQLSTATE_STALE_SURVEY) == 0) {
        group->session->isolation.expires_ms = 0;
        count_free_rerun(group); /* it may be the handler itself that changes the schema */
        return true;
    }
    return false;
}

txbox_group_end txbox_group_recover(txbox_group *group)
{
    txbox_session *session = group->session;
    txbox_tx *tx = &group->tx;
    txbox_pipeline_rollback(session->pipeline);
    if (txbox_db_conn(session->db) != NULL)
        session->backend = 0;

    bool stands = tx->insists && tx->conclusion.outcome != TXBOX_DONE && group->count == 1;
    if (group->error.code == TXBOX_OK || (stands && tx->job->ruling == NULL))
        return charge(group);
    if (group->error.code == TXBOX_TIMEOUT && group->writers > 0)
        return recover_from_silence(group);
    if (group->writers > 1 && learns_from(group))
        return TXBOX_GROUP_RERUN;

    txbox_error_class class = txbox_error_classify(&group->error);
    bool is_doubtful = txbox_pipeline_doubts(session->pipeline, &group->error);
    bool is_handlers =
        group->culprit >= 0 || (group->culprit == TXBOX_BY_ANY_MESSAGE && group->writers > 0);
    if (class == TXBOX_ERROR_OUTAGE || class == TXBOX_ERROR_CONTENTION || !is_handlers)
        return rerun_free(group);
    if (is_doubtful && group->count == 1)
        return TXBOX_GROUP_RERUN;
    txbox_conclude_from_error(&tx->conclusion, &group->error);
    return charge(group);
}
