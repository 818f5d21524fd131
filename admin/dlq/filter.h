/* Which dead letters an operation is about. Flags and query parameters set it alike. */
#pragma once

#include "core/base/error.h"

#include <jansson.h>

/* Starts as {0}, which matches every dead letter. A letter must match all the terms that are set.
 */
typedef struct {
    json_t *given;  /* as typed, for the record */
    json_t *parsed; /* for txbox.dead_letters() */
} txbox_dlq_filter;

typedef struct {
    const char *name;
    const char *value_name;
    const char *help;
} txbox_dlq_term;

/* consumer, route, topic, type, key, id, number, cause, error, since, until, replay, state. */
enum { TXBOX_DLQ_TERM_COUNT = 13 };
extern const txbox_dlq_term txbox_dlq_terms[TXBOX_DLQ_TERM_COUNT];

/* An unknown name or a bad value is TXBOX_INVALID, and the error begins with the name. */
txbox_code txbox_dlq_filter_set(txbox_dlq_filter *filter, const char *name, const char *value,
                                txbox_error *err);

/* The value as it was given, or NULL. */
const char *txbox_dlq_filter_get(const txbox_dlq_filter *filter, const char *name);

/* Leaves out what the summary or plan with this "as_of" did not see, so that a change covers no
 * more than was shown. Only the first call counts. */
txbox_code txbox_dlq_filter_freeze(txbox_dlq_filter *filter, const char *as_of, txbox_error *err);

/* Refuses a filter that names any other state. */
txbox_code txbox_dlq_filter_need_state(const txbox_dlq_filter *filter, const char *state,
                                       txbox_error *err);

txbox_dlq_filter txbox_dlq_filter_copy(const txbox_dlq_filter *filter);
void txbox_dlq_filter_free(txbox_dlq_filter *filter);
