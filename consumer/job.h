/* A message on its way through the consumer: fresh from the broker, or read from parking. */
#pragma once

#include "consumer/consumer.h"
#include "consumer/position/ticket.h"
#include "core/base/identity.h"
#include "core/broker/source.h"
#include "core/store/parking.h"

typedef enum {
    TXBOX_FATE_OPEN,
    TXBOX_FATE_APPLIED,
    TXBOX_FATE_DEGRADED,  /* applied by a fallback */
    TXBOX_FATE_DUPLICATE, /* its id was already claimed */
    TXBOX_FATE_WAITING,   /* parked behind its key, or because it waited too long in memory */
    TXBOX_FATE_SET_BACK,  /* parked, or parked again, by its ruling */
    TXBOX_FATE_PUT_BACK,  /* unclaimed, to wait in memory for the retry that it follows */
    TXBOX_FATE_STALE,     /* a parked row that is no longer next, and stays as it is */
} txbox_fate;

enum { TXBOX_REASON_SIZE = 65, TXBOX_EXPLANATION_SIZE = 1000 };

/* A setback that owns its text. It outlasts a rollback, so the handler need not fail twice. */
typedef struct {
    txbox_setback setback;
    int64_t time_left_ms; /* of the attempt, when it failed */
    bool may_quote_data;  /* the text stays out of logs */
    char reason[TXBOX_REASON_SIZE];
    char sqlstate[16];
    char error[TXBOX_EXPLANATION_SIZE];
} txbox_ruling;

#define TXBOX_CAUSE_HUNG "hung"

/* How a process ended while it ran one message and no other. */
typedef struct {
    bool has_happened;
    char cause[16]; /* a signal's name, TXBOX_CAUSE_HUNG, or empty if unknown */
} txbox_death;

typedef struct txbox_job {
    txbox_message *message;
    txbox_handler *handler; /* NULL if none matches */
    int64_t key_hash;
    int64_t id_hash;
    txbox_death identify_death;

    /* If fresh. */
    int64_t digest;
    int64_t origin; /* as in stamp.h; 0 if it has no stamp */
    bool lacks_id;  /* its id is made up */
    bool spills;    /* park it without running it */
    txbox_delivery_ticket ticket;
    int64_t epoch;
    int64_t arrived_ms;

    /* If parked. */
    int64_t number; /* 0 if fresh */
    int64_t attempts;
    int64_t failing_since_ms; /* by txbox_now_ms(); 0 if it has not failed */
    int64_t failed_at_us;
    char *reason;
    bool overridden;
    bool is_in_line;
    bool is_last_read; /* of its line */

    /* What its runs so far have shown. */
    bool runs_alone;
    int free_reruns;
    txbox_ruling *ruling;
    txbox_handler_fn fallback; /* to try before the ruling stands */

    /* In the latest transaction. Provisional until that commits. */
    txbox_fate fate;
    bool conflicts;
    bool has_calls;        /* on record, from this attempt or an earlier one */
    bool predates_upgrade; /* 0.1 may have made calls for it */

    struct txbox_line *line;
    struct txbox_job *prev, *next;
} txbox_job;

/* Takes over the delivery's message. `identity` is working space. */
txbox_job *txbox_job_from_delivery(const txbox_consumer *consumer, const txbox_settings *settings,
                                   txbox_identity *identity, const txbox_delivery *delivery);

/* Reads those of the parked rows `numbers` that are due, each with its followers, up to the limits.
 * `jobs` is a list. It locks nothing for long: a group checks each again before running it. */
txbox_code txbox_jobs_load(const txbox_consumer *consumer, txbox_db *db, txbox_array *numbers,
                           int64_t max_rows, txbox_job **jobs, txbox_error *err);

void txbox_job_free(txbox_job *job);
void txbox_jobs_free(txbox_job *list);

/* The handler's index, or one past the last for a job with none. */
size_t txbox_job_lane(const txbox_consumer *consumer, const txbox_job *job);
