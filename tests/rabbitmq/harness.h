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

/* As PRIVATE_BROKER, with options for the script. */
test_server *use_private_broker(fixture *f, const char *const *options);

/* A PUT to the management API of a private broker, as in manage(f, "users/app", "{...}"). */
void manage(const fixture *f, const char *path, const char *json);
