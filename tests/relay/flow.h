/* A stream of numbered messages, and a check of what arrives. */
#pragma once

#include "support/test.h"

/* Message N has the key "k" followed by N % keys, and N as its payload. */
typedef struct {
    const char *topic;
    test_broker *broker;
    int keys;
    int64_t published;

    int64_t arrived, repeats;
    int64_t *next_of_key;
} flow;

/* On a topic that is yet to be made. */
flow *flow_on(test_broker *broker, const char *topic, int keys);
flow *flow_new(fixture *f, int keys);

/* In one transaction, unless `db` is already in one. */
void flow_publish(flow *stream, test_db *db, int count);
/* `deliver_at` is SQL. */
void flow_publish_for(flow *stream, test_db *db, int count, const char *deliver_at);

/* Waits until `count` messages have arrived in all. Fails if one comes before an earlier one of its
 * key, or was never published. */
void flow_expect_first(flow *stream, int64_t count);
void flow_expect_all(flow *stream);

/* With a lease that outlasts a stall of the machine: a lapse would send messages twice. */
test_process *start_relay(fixture *f, const char *name);
/* For a relay that another must take over from. */
test_process *start_relay_on_short_lease(fixture *f, const char *name);

void wait_for_leader(fixture *f, const char *name);

/* Until every route has saved a position past all that is committed. */
void wait_until_passed(fixture *f);

void wait_for_parked(fixture *f, const char *state, int64_t count);
