#include "consumer/meters.h"

#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/base/memory.h"

#include <inttypes.h>

typedef enum { APPLIED, DEGRADED, DUPLICATE, CONFLICT, RETRIED, POSTPONED, WAITING, DEAD } outcome;

static const char *const outcome_names[TXBOX_METERED_OUTCOMES] = {
    "applied", "degraded", "duplicate", "conflict", "retried", "postponed", "waiting", "dead",
};

void txbox_meters_init(txbox_meters *meters, const txbox_consumer *consumer)
{
    meters->consumer = consumer;
    for (size_t i = 0; i < TXBOX_METERED_OUTCOMES; i++)
        meters->outcomes[i] = txbox_series_of(meters->consumer->metrics, consumer_messages_total,
                                              consumer->name, outcome_names[i]);
    meters->handler_seconds =
        txbox_series_of(meters->consumer->metrics, consumer_handler_seconds, consumer->name);
    meters->latency_seconds =
        txbox_series_of(meters->consumer->metrics, consumer_latency_seconds, consumer->name);
    for (size_t i = 0; i < consumer->handler_count; i++) {
        txbox_series_of(meters->consumer->metrics, consumer_timeouts_total, consumer->name,
                        consumer->handlers[i]->name);
        txbox_series_of(meters->consumer->metrics, consumer_retries_total, consumer->name,
                        consumer->handlers[i]->name);
    }
}

static txbox_log_context context_of(const txbox_meters *meters, const txbox_job *job)
{
    return (txbox_log_context){
        .consumer = meters->consumer->name, .message = job->message, .attempt = job->attempts + 1};
}

static outcome report_setback(const txbox_meters *meters, const txbox_job *job)
{
    const txbox_ruling *ruling = job->ruling;
    const txbox_setback *setback = &ruling->setback;
    txbox_log_context context = context_of(meters, job);
    context.time_left_ms = ruling->time_left_ms;
    const char *label = ruling->may_quote_data ? "SQLSTATE " : "";
    const char *text = ruling->may_quote_data ? ruling->sqlstate : ruling->error;

    if (setback->state == TXBOX_PARKED_DEAD) {
        txbox_log(TXBOX_LOG_ERROR, "message.dead", &context,
                  "a dead letter (%s): %s%s; see: txbox dlq list --consumer %s", ruling->reason,
                  label, text, meters->consumer->name);
        return DEAD;
    }
    if (setback->attempts > job->attempts) {
        txbox_log(TXBOX_LOG_WARN, "message.retry", &context, "again in %" PRId64 " ms (%s): %s%s",
                  setback->delay_ms, ruling->reason, label, text);
        txbox_series_add(txbox_series_of(meters->consumer->metrics, consumer_retries_total,
                                         meters->consumer->name, job->handler->name),
                         1);
        return RETRIED;
    }
    txbox_log(setback->state == TXBOX_PARKED_BLOCKED ? TXBOX_LOG_INFO : TXBOX_LOG_DEBUG,
              "message.postponed", &context, "again in %" PRId64 " ms (%s): %s%s",
              setback->delay_ms, ruling->reason, label, text);
    return POSTPONED;
}

void txbox_meters_report(const txbox_meters *meters, txbox_job *const *jobs, size_t count)
{
    size_t counts[TXBOX_METERED_OUTCOMES] = {0};
    int64_t now_us = txbox_wall_us();
    for (size_t i = 0; i < count; i++) {
        const txbox_job *job = jobs[i];
        counts[APPLIED] += job->fate == TXBOX_FATE_APPLIED;
        counts[DEGRADED] += job->fate == TXBOX_FATE_DEGRADED;
        counts[DUPLICATE] += job->fate == TXBOX_FATE_DUPLICATE;
        counts[WAITING] += job->fate == TXBOX_FATE_WAITING;
        counts[CONFLICT] += job->conflicts;
        if (job->fate == TXBOX_FATE_SET_BACK)
            counts[report_setback(meters, job)]++;

        int64_t published_us = job->message->published_at_us;
        if (job->fate == TXBOX_FATE_APPLIED && published_us > 0)
            txbox_series_observe(meters->latency_seconds,
                                 (double)MAX(now_us - published_us, 0) / 1e6);
    }
    for (size_t i = 0; i < TXBOX_METERED_OUTCOMES; i++) {
        if (counts[i] > 0)
            txbox_series_add(meters->outcomes[i], (double)counts[i]);
    }
}

void txbox_meters_report_timeout(const txbox_meters *meters, const txbox_job *job)
{
    txbox_log_context context = context_of(meters, job);
    txbox_log(TXBOX_LOG_WARN, "attempt.timeout", &context, "handler %s ran past attempt.timeout",
              job->handler->name);
    txbox_series_add(txbox_series_of(meters->consumer->metrics, consumer_timeouts_total,
                                     meters->consumer->name, job->handler->name),
                     1);
}
