/* A plain client and the management API, to arrange things with. */
#pragma once

#include "core/broker/rabbitmq/codec.h"
#include "tests/broker/harness.h"

/* A consumer name whose shards are deleted when the test ends. */
const char *new_sharded_consumer(const fixture *f);

/* Open on channel 1. */
amqp_connection_state_t plain_client(const fixture *f);
void declare_queue(const fixture *f, const char *queue, const char *topic, amqp_table_t arguments);
void delete_queue(const fixture *f, const char *queue);
bool exchange_exists(const fixture *f, const char *exchange);

/* Reads the topic "orders" as a consumer does. NULL if it is refused. */
reader *open_as_holder(const txbox_settings *settings, const char *consumer, const char *id,
                       txbox_error *err);

/* Has the sink announce that stream 0 of "orders" is confirmed through 20, in a run from 10. */
txbox_numbering *number_streams(txbox_sink *sink);

/* Polls both, and takes an announcement if there is one. */
bool hears(reader *r, txbox_sink *sink, txbox_announcement *heard);

/* As PRIVATE_BROKER, with options for the script. */
test_server *use_private_broker(fixture *f, const char *const *options);

/* A PUT to the management API of a private broker, as in manage(f, "users/app", "{...}"). */
void manage(const fixture *f, const char *path, const char *json);
