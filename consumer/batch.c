#include "consumer/batch.h"

#include "consumer/group.h"
#include "core/base/clock.h"
#include "core/base/memory.h"

/* On a distant database a batch is quick if it takes only a few round trips. */
enum { QUICK_MS = TXBOX_GROUP_BUDGET_MS / 2, QUICK_ROUND_TRIPS = 4 };

static bool must_be_alone(const txbox_session *session, const txbox_job *job)
{
    if (job->spills || job->handler == NULL)
        return false;
    return job->runs_alone || job->handler->runs_alone ||
           txbox_marks_suspicion(&session->marks, job) != TXBOX_UNSUSPECTED;
}

static size_t group_size(const txbox_session *session, txbox_job *const *jobs, size_t count)
{
    size_t size = 0;
    while (size < count && !must_be_alone(session, jobs[size]))
        size++;
    return MAX(size, 1);
}

txbox_code txbox_batch_run(txbox_batch *batch, txbox_session *session, txbox_error *err)
{
    txbox_settings *settings = &session->settings[batch->lane];
    txbox_settings_refresh(settings);
    batch->settled = 0;
    batch->had_trouble = batch->was_contended = batch->was_quick = false;

    int64_t start_ms = txbox_now_ms(), open_ms = 0, resting_key = 0;
    txbox_group_end end;
    do {
        txbox_job *const *rest = batch->jobs + batch->settled;
        txbox_group group = {session,
                             settings,
                             rest,
                             group_size(session, rest, batch->count - batch->settled),
                             batch->may_put_back,
                             resting_key};
        end = txbox_group_run(&group);
        open_ms = group.open_ms;
        if (end == TXBOX_GROUP_COMMITTED) {
            batch->settled += group.reached;
            resting_key = group.resting_key;
        } else {
            batch->had_trouble = true;
        }
        if (end == TXBOX_GROUP_FAILED) {
            *err = group.error;
            return err->code;
        }
        /* What a rollback has taught is used at once: a ruling is lost if its job is dropped. */
    } while (end == TXBOX_GROUP_RERUN ||
             (end == TXBOX_GROUP_COMMITTED && batch->settled < batch->count &&
              txbox_now_ms() - start_ms < TXBOX_GROUP_BUDGET_MS));

    batch->was_contended = end == TXBOX_GROUP_CONTENDED;
    batch->was_quick = txbox_now_ms() - start_ms <= MAX(QUICK_MS, QUICK_ROUND_TRIPS * open_ms);
    txbox_marks_clear(&session->marks, session->db);
    return TXBOX_OK;
}
