#include "consumer/isolation.h"

#include "consumer/statement.h"
#include "core/base/clock.h"
#include "core/base/memory.h"
#include "core/store/row.h"

enum {
    SURVEY_LIFE_MS = 30000,
    /* In a smaller group, the resets cost less than checking that the survey still holds. */
    TRUSTING_GROUP_MIN = 16,
};

enum { HIDES_SETTINGS, DEFERS, IMMEDIATE, NEWEST_TRIGGER, CODE_VERSION, BACKEND, IS_UTF8, WORDS };

txbox_code txbox_isolation_survey(txbox_isolation *isolation, txbox_db *db, txbox_error *err)
{
    if (txbox_now_ms() < isolation->expires_ms)
        return TXBOX_OK;
    PGresult *rows = NULL;
    if (txbox_db_query(db, &rows, err,
                       "SELECT hides_settings, defers, immediate_constraints, newest_trigger, "
                       "code_version, pg_backend_pid(), getdatabaseencoding() = 'UTF8', "
                       "txbox.publishing_words() FROM txbox.survey()") != TXBOX_OK)
        return err->code;

    txbox_isolation_free(isolation);
    const char *names = txbox_row_text(rows, 0, IMMEDIATE);
    const char *words = txbox_row_text(rows, 0, WORDS);
    *isolation = (txbox_isolation){
        .expires_ms = txbox_now_ms() + SURVEY_LIFE_MS,
        .hides_settings = txbox_row_bool(rows, 0, HIDES_SETTINGS),
        .publishing_words = words ? txbox_strdup(words) : NULL,
        .defers = txbox_row_bool(rows, 0, DEFERS),
        .make_immediate = names ? txbox_format("SET CONSTRAINTS %s IMMEDIATE", names) : NULL,
        .newest_trigger = txbox_row_int(rows, 0, NEWEST_TRIGGER),
        .code_version = txbox_row_int(rows, 0, CODE_VERSION),
        .backend = txbox_row_int(rows, 0, BACKEND),
        .is_utf8 = txbox_row_bool(rows, 0, IS_UTF8),
    };
    PQclear(rows);
    return TXBOX_OK;
}

void txbox_isolation_free(txbox_isolation *isolation)
{
    free(isolation->make_immediate);
    free(isolation->publishing_words);
    *isolation = (txbox_isolation){0};
}

bool txbox_isolation_is_trusted(const txbox_isolation *isolation, size_t group_size)
{
    return !isolation->hides_settings && group_size >= TRUSTING_GROUP_MIN;
}

bool txbox_isolation_may_publish(const txbox_isolation *isolation, const char *sql)
{
    return isolation->publishing_words == NULL ||
           txbox_statement_mentions(sql, isolation->publishing_words);
}

static void reset_settings(const txbox_isolation *isolation, txbox_pipeline *pipeline)
{
    txbox_pipeline_queue(pipeline, TXBOX_BY_TXBOX, "RESET ALL");
    txbox_pipeline_queue(pipeline, TXBOX_BY_TXBOX, "RESET ROLE"); /* which is not among "all" */
    /* A pooler passes the client's encoding on with SET. */
    if (!isolation->is_utf8 && !txbox_pipeline_is_direct(pipeline))
        txbox_pipeline_queue(pipeline, TXBOX_BY_TXBOX, "SET client_encoding = 'UTF8'");
}

/* Deferred triggers fire first, so that they see their message's settings and role. */
void txbox_isolation_separate(const txbox_isolation *isolation, txbox_pipeline *pipeline,
                              int author, bool resets_settings)
{
    if (isolation->defers)
        txbox_pipeline_queue(pipeline, author, "SET CONSTRAINTS ALL IMMEDIATE");
    if (resets_settings) {
        reset_settings(isolation, pipeline);
        txbox_pipeline_queue(pipeline, TXBOX_BY_TXBOX,
                             "SET LOCAL lock_timeout = '" TXBOX_SHARED_LOCK_TIMEOUT "'");
    }
    if (isolation->defers)
        txbox_pipeline_queue(pipeline, TXBOX_BY_TXBOX, "SET CONSTRAINTS ALL DEFERRED");
    if (isolation->make_immediate != NULL)
        txbox_pipeline_queue(pipeline, TXBOX_BY_ANY_MESSAGE, isolation->make_immediate);
}

void txbox_isolation_close(const txbox_isolation *isolation, txbox_pipeline *pipeline,
                           bool is_shared, bool was_trusted)
{
    txbox_pipeline_queue(pipeline, TXBOX_BY_ANY_MESSAGE, "SET CONSTRAINTS ALL IMMEDIATE");
    reset_settings(isolation, pipeline);
    /* The parking table's own triggers must wait until every key is locked. */
    txbox_pipeline_queue(pipeline, TXBOX_BY_TXBOX, "SET CONSTRAINTS ALL DEFERRED");
    txbox_pipeline_queue(pipeline, TXBOX_BY_TXBOX, "SELECT txbox.end_group($1, $2, $3, $4)",
                         is_shared, was_trusted ? txbox_int(isolation->code_version) : txbox_null(),
                         isolation->newest_trigger, TXBOX_ALONE_LOCK_TIMEOUT_MS);
}
