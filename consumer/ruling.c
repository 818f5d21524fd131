#include "consumer/ruling.h"

#include "core/base/clock.h"
#include "core/base/memory.h"
#include "core/resilience/backoff.h"

#include <stdarg.h>
#include <stdio.h>

static const int64_t LONGEST_DELAY_MS = 366LL * 24 * 3600 * 1000;

/* The least that a blocked message waits if nobody has said how long. */
enum { BLOCKED_DELAY_MS = 1000 };

enum { SOON_MS = 1000 };

static bool has_state(const txbox_error *err, const char *prefix)
{
    return strncmp(err->sqlstate, prefix, strlen(prefix)) == 0;
}

txbox_error_class txbox_error_classify(const txbox_error *err)
{
    if (txbox_is_outage(err->code))
        return TXBOX_ERROR_OUTAGE;
    /* 53200 is how PostgreSQL says that its lock table is full. */
    if (has_state(err, "40001") || has_state(err, "40P01") || has_state(err, "55P03") ||
        has_state(err, "53200"))
        return TXBOX_ERROR_CONTENTION;
    /* The row that a foreign key misses is often on its way, under another key. */
    if (has_state(err, "22") || (has_state(err, "23") && !has_state(err, "23503")))
        return TXBOX_ERROR_BAD_DATA;
    return TXBOX_ERROR_OTHER;
}

void txbox_conclude(txbox_conclusion *conclusion, txbox_outcome outcome, const char *reason,
                    const char *format, ...)
{
    *conclusion = (txbox_conclusion){outcome, .max_attempts = conclusion->max_attempts};
    snprintf(conclusion->reason, sizeof conclusion->reason, "%s", reason);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(conclusion->text, sizeof conclusion->text, format, arguments);
    va_end(arguments);
}

void txbox_conclude_from_error(txbox_conclusion *conclusion, const txbox_error *err)
{
    static const struct {
        txbox_outcome outcome;
        const char *reason;
    } classes[] = {
        [TXBOX_ERROR_OUTAGE] = {TXBOX_BLOCKED, "connection_lost"},
        [TXBOX_ERROR_CONTENTION] = {TXBOX_BLOCKED, "contended"},
        [TXBOX_ERROR_BAD_DATA] = {TXBOX_REJECT, "bad_data"},
        [TXBOX_ERROR_OTHER] = {TXBOX_RETRY, "sql_error"},
    };
    txbox_error_class class = txbox_error_classify(err);
    txbox_conclude(conclusion, classes[class].outcome, classes[class].reason, "%s", err->text);
    memcpy(conclusion->sqlstate, err->sqlstate, sizeof err->sqlstate);
    conclusion->may_quote_data = err->code == TXBOX_DATABASE;
}

static bool has_retry_left(const txbox_job *job, const txbox_settings *settings,
                           const txbox_conclusion *conclusion)
{
    int64_t max_attempts =
        conclusion->max_attempts > 0 ? conclusion->max_attempts : settings->retry_max_attempts;
    bool is_too_old = settings->retry_max_age_ms > 0 && job->failing_since_ms != 0 &&
                      txbox_now_ms() - job->failing_since_ms >= settings->retry_max_age_ms;
    return job->attempts + 1 < max_attempts && !is_too_old;
}

static int64_t backoff_ms(const txbox_settings *settings, int64_t failures)
{
    return txbox_backoff_ms(settings->retry_delay_ms, settings->retry_max_delay_ms, failures,
                            txbox_random());
}

static txbox_setback setback_for(const txbox_job *job, const txbox_settings *settings,
                                 const txbox_conclusion *conclusion)
{
    int64_t asked_ms = MIN(MAX(conclusion->delay_ms, 0), LONGEST_DELAY_MS);
    int64_t spent = job->attempts + 1;
    if (conclusion->outcome == TXBOX_POSTPONE)
        return (txbox_setback){TXBOX_PARKED_RETRYING, .attempts = job->attempts,
                               .delay_ms = asked_ms > 0 ? asked_ms : backoff_ms(settings, 1)};
    if (conclusion->outcome == TXBOX_BLOCKED)
        return (txbox_setback){TXBOX_PARKED_BLOCKED, .attempts = job->attempts,
                               .delay_ms = asked_ms > 0 ? asked_ms : BLOCKED_DELAY_MS};
    if (conclusion->outcome == TXBOX_RETRY && has_retry_left(job, settings, conclusion)) {
        int64_t delay_ms = backoff_ms(settings, spent);
        return (txbox_setback){TXBOX_PARKED_RETRYING, .attempts = spent,
                               .delay_ms = MAX(asked_ms, delay_ms)};
    }
    return (txbox_setback){TXBOX_PARKED_DEAD, .attempts = spent,
                           .releases_key = !settings->dead_letter_holds_key};
}

void txbox_job_rule(txbox_job *job, const txbox_settings *settings,
                    const txbox_conclusion *conclusion)
{
    txbox_job_drop_ruling(job);
    txbox_ruling *ruling = job->ruling = txbox_alloc(1, sizeof *ruling);
    ruling->setback = setback_for(job, settings, conclusion);
    ruling->setback.reason = memcpy(ruling->reason, conclusion->reason, sizeof ruling->reason);
    ruling->setback.error = memcpy(ruling->error, conclusion->text, sizeof ruling->error);
    ruling->setback.sqlstate =
        memcpy(ruling->sqlstate, conclusion->sqlstate, sizeof ruling->sqlstate);
    ruling->may_quote_data = conclusion->may_quote_data;
}

void txbox_job_set_aside(txbox_job *job, const txbox_settings *settings, const char *reason,
                         const char *code, const char *text)
{
    txbox_conclusion conclusion = {0};
    txbox_conclude(&conclusion, TXBOX_REJECT, reason, "%s", text);
    snprintf(conclusion.sqlstate, sizeof conclusion.sqlstate, "%s", code != NULL ? code : "");
    txbox_job_rule(job, settings, &conclusion);
    job->ruling->setback.attempts = job->attempts;
}

void txbox_job_convict(txbox_job *job, const txbox_settings *settings, const txbox_death *death)
{
    bool in_identify = job->identify_death.has_happened;
    if (strcmp(death->cause, TXBOX_CAUSE_HUNG) == 0)
        txbox_job_set_aside(job, settings, "hung", NULL,
                            in_identify
                                ? "the identify callback did not return, and the process had to end"
                                : "its handler did not return, and the process had to end");
    else
        txbox_job_set_aside(job, settings, "crashed", death->cause,
                            in_identify
                                ? "the process died while the identify callback read this message"
                                : "the process died while running this message and no other");
}

/* A row can come due without an operator's word, as when it was parked behind another. */
static bool still_rests_for(const txbox_job *job, const char *reason)
{
    return job->reason != NULL && !job->overridden && strcmp(job->reason, reason) == 0;
}

bool txbox_job_screen(txbox_job *job, const txbox_settings *settings)
{
    if (job->identify_death.has_happened)
        txbox_job_convict(job, settings, &job->identify_death);
    else if (job->conflicts || still_rests_for(job, "conflict"))
        txbox_job_set_aside(job, settings, "conflict", NULL,
                            "another message had this id and a different payload");
    else if (still_rests_for(job, "in_doubt"))
        txbox_job_set_aside(job, settings, "in_doubt", NULL,
                            "a call to a dependency may or may not have taken effect");
    else if (job->lacks_id && !job->overridden)
        txbox_job_set_aside(job, settings, "no_id", NULL,
                            "the message has no id: have its producer set the message_id property, "
                            "or set message.id to header:NAME, json:/POINTER or cloudevents");
    else if (job->handler == NULL)
        txbox_job_set_aside(job, settings, "no_handler", NULL,
                            "no handler takes this topic and type");
    else
        return false;
    return true;
}

bool txbox_job_returns_soon(const txbox_job *job)
{
    bool is_in_line = job->number != 0 ? job->is_in_line : job->key_hash != 0;
    return is_in_line && job->fate == TXBOX_FATE_SET_BACK &&
           job->ruling->setback.state == TXBOX_PARKED_RETRYING &&
           job->ruling->setback.delay_ms <= SOON_MS;
}

void txbox_job_drop_ruling(txbox_job *job)
{
    free(job->ruling);
    job->ruling = NULL;
    job->fallback = NULL;
}
