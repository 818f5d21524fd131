/* The consumer's core on the calling thread, with no broker, so that a test decides exactly which
 * messages go in a group. The consumer is "billing", and the topic "orders". */
#pragma once

#include "consumer/commit/group.h"
#include "scene.h"
#include "script.h"

enum { DESK_JOBS_MAX = 512 };

typedef struct {
    txbox_consumer *consumer;
    txbox_db *db;
    txbox_suspects suspects;
    txbox_commons commons;
    txbox_group *group;
    txbox_job *jobs[DESK_JOBS_MAX];
    size_t count;
    txbox_handler_fn handle; /* run_script, unless a test replaces it */
    int calls;
} desk;

/* `settings` is NULL or LIST(name, value, ...). Makes the script's tables if they are missing. */
desk *desk_open(test_db *db, const char *const *settings);
desk *desk_open_as(const char *name, test_db *db, const char *const *settings);

void desk_add(desk *d, const char *id, const char *key, const char *body);
void desk_add_message(desk *d, txbox_message view);

/* Adds the parked rows that are due, with their followers. Returns how many. */
size_t desk_add_due(desk *d);

/* One group, of as many as can be in one. The jobs that it does not settle stay. Safe on any
 * thread. */
txbox_code desk_step(desk *d);

/* Until all that were added are settled. */
void desk_run(desk *d);

/* Makes retries due and runs them, until none is left. */
void desk_retry_all(desk *d, test_db *db);
