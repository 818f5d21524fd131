/* One transaction, shared by some messages of one handler.
 *
 *   open    BEGIN; claim the fresh ids; lock the held keys and the parked rows    one round trip
 *   run     each message's handler, whose statements join the pipeline
 *   close   unpark, park, give back the claims of those not run; COMMIT           one round trip
 *
 * In a committed group, every message that keeps its claim has been applied or parked.
 */
#pragma once

#include "consumer/attempt.h"

/* A group takes on no more messages after this long. */
enum { TXBOX_GROUP_BUDGET_MS = 200 };

typedef struct {
    txbox_session *session;
    const txbox_settings *settings;
    txbox_job *const *jobs; /* those of one key in order, and all fresh or all parked */
    size_t count;
    bool may_put_back;   /* as in the batch */
    int64_t resting_key; /* of the latest job that returns soon, in this group or one before it */

    size_t reached;     /* jobs[0..reached) have a fate */
    size_t writers;     /* how many have sent statements */
    bool has_run;       /* any handler */
    bool trusts_survey; /* see isolation.h */
    int64_t open_ms;    /* how long opening took */
    int64_t *held;      /* the keys whose fresh messages must be parked */
    size_t held_count;
    txbox_tx tx; /* the latest attempt */

    txbox_error error;
    int culprit; /* an author, as in pipeline.h */
} txbox_group;

typedef enum {
    TXBOX_GROUP_COMMITTED, /* jobs[0..reached) are settled */
    TXBOX_GROUP_RERUN,     /* rolled back, and the jobs now say how to do better */
    TXBOX_GROUP_CONTENDED, /* rolled back: let others go first */
    TXBOX_GROUP_FAILED,    /* PostgreSQL cannot be used: see `error` */
} txbox_group_end;

/* `group` has its first six fields set, and the rest zero. */
txbox_group_end txbox_group_run(txbox_group *group);

/* The steps, for group.c. */

/* Gives a fate to the duplicates and the stale. */
txbox_code txbox_group_open(txbox_group *group);
txbox_code txbox_group_close(txbox_group *group);

/* After a failure: rolls back, and decides who pays. */
txbox_group_end txbox_group_recover(txbox_group *group);

txbox_code txbox_group_wait(txbox_group *group);
