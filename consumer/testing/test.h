/* The state behind txbox_testing.h. */
#pragma once

#include "consumer/commit/group.h"
#include "consumer/dispatch/schedule.h"
#include "txbox_testing.h"

typedef struct txbox_test_entry {
    txbox_test_result result;
    const txbox_job *job;            /* until it has first settled */
    int64_t id_hash, payload_hash;   /* by which it is recognised when it comes back from parking */
    const txbox_test_result **batch; /* in the first entry of one */
    struct txbox_test_entry *prev, *next;
} txbox_test_entry;

struct txbox_test {
    txbox_consumer *consumer;
    txbox_db *db;
    txbox_suspects suspects;
    txbox_commons commons;
    txbox_group *group;
    txbox_schedule *schedule; /* during a delivery */
    txbox_test_entry *entries;

    txbox_message **published;
    size_t published_count;
    int64_t outbox_seq; /* of the latest row that has been looked at */
};

txbox_test_entry *txbox_test_add_entry(txbox_test *test);

/* Describes the jobs that have settled, and gives them all back to the schedule. */
void txbox_test_take_back(void *user, txbox_job *const *jobs, size_t count);

/* Copies a finished job's result. */
void txbox_test_describe(txbox_test_result *result, const txbox_job *job);
void txbox_test_describe_error(txbox_test_result *result, const txbox_error *err);

/* Takes note of the outbox's new rows: all of them, or those of the open transaction. */
txbox_code txbox_test_collect_published(txbox_test *test, txbox_db *db, bool only_own,
                                        txbox_error *err);
