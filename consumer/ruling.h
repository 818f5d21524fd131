/* Deciding what a failure means for its message. No I/O. */
#pragma once

#include "consumer/job.h"

/* How an attempt ended. */
typedef struct {
    txbox_outcome outcome;
    int64_t delay_ms;
    int64_t max_attempts; /* 0 leaves it to the settings */
    bool may_quote_data;
    char reason[TXBOX_REASON_SIZE];
    char sqlstate[16];
    char text[TXBOX_EXPLANATION_SIZE];
} txbox_conclusion;

typedef enum {
    TXBOX_ERROR_OUTAGE,     /* pause, at no cost */
    TXBOX_ERROR_CONTENTION, /* run again, at no cost */
    TXBOX_ERROR_BAD_DATA,   /* a dead letter */
    TXBOX_ERROR_OTHER,      /* retry */
} txbox_error_class;

txbox_error_class txbox_error_classify(const txbox_error *err);

/* Replaces all but `max_attempts`. */
void txbox_conclude(txbox_conclusion *conclusion, txbox_outcome outcome, const char *reason,
                    const char *format, ...) TXBOX_PRINTF(4);
void txbox_conclude_from_error(txbox_conclusion *conclusion, const txbox_error *err);

/* Replaces the job's ruling. */
void txbox_job_rule(txbox_job *job, const txbox_settings *settings,
                    const txbox_conclusion *conclusion);

/* Rules a dead letter of a message that did not run, so that no attempt is counted. */
void txbox_job_set_aside(txbox_job *job, const txbox_settings *settings, const char *reason,
                         const char *code, const char *text);

/* The same for a message that has killed a process. */
void txbox_job_convict(txbox_job *job, const txbox_settings *settings, const txbox_death *death);

/* Rules on a message that no handler may be given. False for any other. */
bool txbox_job_screen(txbox_job *job, const txbox_settings *settings);

/* True if the job was set back so briefly that its key's later messages are better off waiting in
 * memory than going through the parking table. */
bool txbox_job_returns_soon(const txbox_job *job);

void txbox_job_drop_ruling(txbox_job *job);
