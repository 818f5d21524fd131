/* Sinks and sources that last until the test ends, and a plain client to arrange things with. */
#pragma once

#include "core/broker/driver.h"
#include "core/broker/rabbitmq/codec.h"
#include "support/test.h"

/* The fixture's URL and exchange, then `more`: NULL or LIST(name, value, ...). */
const txbox_settings *settings_for(const fixture *f, const char *const *more);

/* Fails the test with the error's text. */
#define must(call)                                \
    do {                                          \
        txbox_error err;                          \
        if ((call) != TXBOX_OK)                   \
            fail_test("%s: %s", #call, err.text); \
    } while (0)

/* NULL leaves a field out. */
txbox_message *message_of(const char *topic, const char *key, const char *id, const char *payload);
const char *filler(size_t size);

txbox_sink *open_sink(const txbox_settings *settings);
txbox_error sink_refusal(const txbox_settings *settings);
/* Sends them all at once, and returns their reports in the same order. */
const txbox_report *send_all(txbox_sink *sink, txbox_message *const *messages, size_t count);
txbox_report send_one(txbox_sink *sink, txbox_message *msg);
void store(txbox_sink *sink, txbox_message *msg);

typedef struct {
    txbox_subscription subscription;
    txbox_source *source;
} reader;

/* With no consumer, `topic` is the name of a foreign queue. */
reader *open_reader(const txbox_settings *settings, const char *consumer, const char *topic);
txbox_error reader_refusal(const txbox_settings *settings, const char *consumer, const char *topic);
void close_reader(reader *r);
/* The message is NULL if none comes in time. */
txbox_delivery try_receive(reader *r, int wait_ms);
txbox_delivery receive(reader *r);
/* Polls with no room, for this long. */
void idle(reader *r, int ms);

/* A consumer name whose shards are deleted when the test ends. */
const char *new_sharded_consumer(const fixture *f);

/* Open on channel 1. */
amqp_connection_state_t plain_client(const fixture *f);
void declare_queue(const fixture *f, const char *queue, const char *topic, amqp_table_t arguments);
void delete_queue(const fixture *f, const char *queue);

/* As PRIVATE_BROKER, with options for the script. */
test_server *use_private_broker(fixture *f, const char *const *options);

/* A PUT to the management API of a private broker, as in manage(f, "users/app", "{...}"). */
void manage(const fixture *f, const char *path, const char *json);
