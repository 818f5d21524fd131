/* Running an exported message in a transaction that has no claim, no timeouts and no commit. */
#include "consumer/attempt.h"
#include "consumer/guard/state.h"
#include "consumer/testing/test.h"
#include "core/base/json_lines.h"
#include "core/base/memory.h"
#include "core/base/message_json.h"

#include <errno.h>
#include <inttypes.h>

enum { DEBUGGING_MS = 7 * 24 * 3600 * 1000 };

static txbox_code find(txbox_json_lines *lines, const char *id, txbox_message **msg,
                       txbox_error *err)
{
    for (;;) {
        json_t *object = NULL;
        txbox_code rc = txbox_json_lines_next(lines, &object, err);
        if (rc == TXBOX_OK && object == NULL)
            return txbox_error_set(err, TXBOX_NOT_FOUND, "it has no message%s%s",
                                   id ? " with the id " : "", id ? id : "");
        if (rc == TXBOX_OK)
            rc = txbox_message_from_json(object, msg, err);
        json_decref(object);
        if (rc != TXBOX_OK)
            return txbox_error_wrap(err, "line %" PRId64, lines->line);
        if (id == NULL || txbox_bytes_are((*msg)->id, id))
            return TXBOX_OK;
        free(*msg);
        *msg = NULL;
    }
}

static txbox_message *load(const char *path, const char *id, txbox_error *err)
{
    txbox_message *msg = NULL;
    txbox_json_lines lines = {.file = fopen(path, "rbe")};
    if (lines.file == NULL) {
        txbox_error_set(err, TXBOX_NOT_FOUND, "%s: %s", path, strerror(errno));
        return NULL;
    }
    if (find(&lines, id, &msg, err) != TXBOX_OK)
        txbox_error_wrap(err, "%s", path);
    txbox_json_lines_free(&lines);
    fclose(lines.file);
    return msg;
}

/* Raises what COMMIT would. */
static bool would_commit(txbox_tx *tx)
{
    txbox_pipeline *pipeline = tx->session->pipeline;
    txbox_pipeline_queue(pipeline, TXBOX_BY_ANY_MESSAGE, "SET CONSTRAINTS ALL IMMEDIATE");
    txbox_pipeline_queue(pipeline, TXBOX_BY_TXBOX, "SET LOCAL role TO DEFAULT");
    return txbox_pipeline_wait(pipeline, &tx->error) == TXBOX_OK;
}

static txbox_code attempt(txbox_test *test, txbox_job *job, const txbox_settings *settings,
                          txbox_error *err)
{
    txbox_session *session = test->session;
    txbox_pipeline_begin(session->pipeline);
    txbox_pipeline_queue(session->pipeline, TXBOX_BY_TXBOX, "BEGIN ISOLATION LEVEL READ COMMITTED");
    txbox_tx tx = {session, job, settings, .is_alone = true};
    if (txbox_attempt_run(&tx) && would_commit(&tx)) {
        job->fate = tx.is_degraded ? TXBOX_FATE_DEGRADED : TXBOX_FATE_APPLIED;
        return txbox_test_collect_published(test, true, err);
    }
    if (tx.error.code != TXBOX_OK && !tx.insists)
        txbox_conclude_from_error(&tx.conclusion, &tx.error);
    txbox_job_rule(job, settings, &tx.conclusion);
    return TXBOX_OK;
}

static txbox_code rehearse(txbox_test *test, txbox_job *job, txbox_error *err)
{
    txbox_session *session = test->session;
    txbox_settings settings = session->settings[txbox_job_lane(test->consumer, job)];
    settings.attempt_timeout_ms = DEBUGGING_MS;
    settings.limit_rate = 0;
    job->fate = TXBOX_FATE_SET_BACK;
    if (txbox_job_screen(job, &settings))
        return TXBOX_OK;
    if (txbox_session_connect(session, NULL, err) != TXBOX_OK)
        return err->code;

    test->consumer->guards->is_rehearsing = true;
    txbox_code rc = attempt(test, job, &settings, err);
    test->consumer->guards->is_rehearsing = false;
    /* Hanging up rolls back, whatever state the handler left the connection in. */
    txbox_db_set_deadline(session->db, 0);
    txbox_session_disconnect(session);
    return rc;
}

const txbox_test_result *txbox_test_rehearse(txbox_test *test, const char *export_path,
                                             const char *id)
{
    txbox_test_result *result = &txbox_test_add_entry(test)->result;
    txbox_error err;
    txbox_job *job = txbox_alloc(1, sizeof *job);
    job->message = load(export_path, id, &err);
    if (job->message != NULL)
        job->handler = txbox_consumer_find_handler(test->consumer, job->message);
    if (job->message != NULL && rehearse(test, job, &err) == TXBOX_OK)
        txbox_test_describe(result, job);
    else
        txbox_test_describe_error(result, &err);
    txbox_job_free(job);
    return result;
}
