/* A source whose offsets are in the test's database, kept in step as a consumer keeps them. */
#pragma once

#include "core/store/db.h"
#include "tests/broker/harness.h"

typedef struct {
    reader reader;
    const char *topic;
    txbox_db *db;
    int64_t owner;
    int revokes;
} stored_reader;

/* A new consumer's name. It has a subscription to the topic. */
const char *new_subscriber(fixture *f, const char *topic);

/* Its `broker.timeout` is 6s, so that it soon checks an idle topic and tells of a hold. */
stored_reader *open_stored(fixture *f, const char *consumer, const char *topic);

/* Saves, and then closes. */
void close_stored(stored_reader *r);
void sync_offsets(stored_reader *r);

/* One short poll, after a sync if there is cause. The message is NULL if none came. */
txbox_delivery poll_stored(stored_reader *r);
txbox_delivery receive_stored(stored_reader *r);

/* The next deliveries must have these numbers as ids. Acks them. */
void consume_numbers(stored_reader *r, int first, int count);
txbox_receipt expect_notice(stored_reader *r, txbox_notice notice);

/* Polls until a partition's stored position, as "version/offset", is this. Nothing may come. */
void wait_for_position(fixture *f, stored_reader *r, int partition, const char *position);
const char *stored_position(fixture *f, int partition);
