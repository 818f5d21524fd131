/* The state behind txbox_testing.h. */
#pragma once

#include "consumer/session.h"
#include "txbox_testing.h"

typedef struct txbox_test_entry {
    txbox_test_result result;
    int64_t id_hash, payload_hash; /* by which it is recognised when it comes back from parking */
    struct txbox_test_entry *prev, *next;
} txbox_test_entry;

struct txbox_test {
    txbox_consumer *consumer;
    txbox_session *session;
    txbox_test_entry *entries;

    txbox_message **published;
    size_t published_count;
    int64_t outbox_seq; /* of the latest row that has been looked at */
};

txbox_test_entry *txbox_test_add_entry(txbox_test *test);

/* Copies a settled job's fate. */
void txbox_test_describe(txbox_test_result *result, const txbox_job *job);
void txbox_test_describe_error(txbox_test_result *result, const txbox_error *err);

/* Takes note of the outbox's new rows: all of them, or those of the open transaction. */
txbox_code txbox_test_collect_published(txbox_test *test, bool only_own, txbox_error *err);
