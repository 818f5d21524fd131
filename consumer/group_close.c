/* A group's last round trip: writing down each message's fate, and committing. */
#include "consumer/group.h"

static bool is_applied(const txbox_job *job)
{
    return job->fate == TXBOX_FATE_APPLIED || job->fate == TXBOX_FATE_DEGRADED;
}

static void queue_unclaim(const txbox_group *group, int64_t owner)
{
    txbox_array topics = {0}, ids = {0}, conflicts = {0};
    for (size_t i = 0; i < group->count; i++) {
        const txbox_job *job = group->jobs[i];
        if (job->number == 0 &&
            (job->fate == TXBOX_FATE_OPEN || job->fate == TXBOX_FATE_PUT_BACK)) {
            txbox_array_add_bytea(&topics, job->message->topic);
            txbox_array_add_bytea(&ids, job->message->id);
            txbox_array_add_bigint(&conflicts, job->conflicts ? job->digest : 0);
        }
    }
    if (ids.count > 0)
        txbox_pipeline_queue(group->session->pipeline, TXBOX_BY_TXBOX,
                             "SELECT txbox.unclaim_ids($1, $2::bytea[], $3::bytea[], $4::bigint[])",
                             owner, txbox_array_value(&topics), txbox_array_value(&ids),
                             txbox_array_value(&conflicts));
    txbox_array_free(&conflicts);
    txbox_array_free(&ids);
    txbox_array_free(&topics);
}

static void queue_applied(const txbox_group *group, int64_t owner)
{
    txbox_array numbers = {0};
    for (size_t i = 0; i < group->reached; i++) {
        const txbox_job *job = group->jobs[i];
        if (job->number != 0 && is_applied(job))
            txbox_array_add_bigint(&numbers, job->number);
        if (job->has_calls && is_applied(job))
            txbox_pipeline_queue(
                group->session->pipeline, TXBOX_BY_TXBOX, "SELECT txbox.forget_calls($1, $2, $3)",
                owner, txbox_bytes_value(job->message->topic), txbox_bytes_value(job->message->id));
        if (job->fate == TXBOX_FATE_DEGRADED)
            txbox_pipeline_queue(
                group->session->pipeline, TXBOX_BY_TXBOX, "SELECT txbox.mark_degraded($1, $2, $3)",
                owner, txbox_bytes_value(job->message->topic), txbox_bytes_value(job->message->id));
    }
    if (numbers.count > 0) {
        txbox_parking_queue_unpark(group->session->db, owner, &numbers);
        txbox_pipeline_adopt(group->session->pipeline);
    }
    txbox_array_free(&numbers);
}

/* A database in another encoding refuses the characters that it lacks. */
static void keep_to_ascii(char *text)
{
    for (; *text != '\0'; text++) {
        if ((unsigned char)*text > 127)
            *text = '?';
    }
}

static const txbox_setback *setback_of(const txbox_group *group, txbox_job *job)
{
    static const txbox_setback follower = {0};
    if (job->fate == TXBOX_FATE_WAITING)
        return &follower;
    if (!group->session->isolation.is_utf8) {
        keep_to_ascii(job->ruling->reason);
        keep_to_ascii(job->ruling->error);
    }
    return &job->ruling->setback;
}

/* After the unparking, which makes a follower that has failed the front of its line. */
static void queue_setbacks(const txbox_group *group, int64_t owner)
{
    txbox_session *session = group->session;
    txbox_parking_batch batch = {0};
    for (size_t i = 0; i < group->reached; i++) {
        txbox_job *job = group->jobs[i];
        if (job->fate != TXBOX_FATE_WAITING && job->fate != TXBOX_FATE_SET_BACK)
            continue;
        if (job->number == 0) {
            txbox_parking_add(&batch, job->message, 0, setback_of(group, job));
        } else {
            txbox_parking_queue_repark(session->db, owner, job->number, setback_of(group, job));
            txbox_pipeline_adopt(session->pipeline);
        }
    }
    if (batch.count > 0) {
        txbox_parking_queue_park(session->db, owner, &batch);
        txbox_pipeline_adopt(session->pipeline);
    }
}

txbox_code txbox_group_close(txbox_group *group)
{
    txbox_session *session = group->session;
    int64_t owner = session->consumer->owner;
    txbox_isolation_close(&session->isolation, session->pipeline, group->writers > 1,
                          group->trusts_survey);
    queue_unclaim(group, owner);
    queue_applied(group, owner);
    queue_setbacks(group, owner);
    txbox_marks_queue_unmark(&session->marks, session->pipeline);

    PGresult *result = NULL;
    txbox_pipeline_queue(session->pipeline, TXBOX_BY_ANY_MESSAGE, "COMMIT");
    txbox_pipeline_keep(session->pipeline, &result);
    txbox_code rc = txbox_group_wait(group);
    /* COMMIT of a failed transaction succeeds, with the tag ROLLBACK. */
    if (rc == TXBOX_OK && strcmp(PQcmdStatus(result), "COMMIT") != 0) {
        rc = txbox_error_set(&group->error, TXBOX_DATABASE, "the transaction was rolled back");
        group->culprit = TXBOX_BY_TXBOX;
    }
    PQclear(result);
    return rc;
}
