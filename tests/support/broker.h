/* A witness on Kafka or RabbitMQ. It uses the client libraries directly and none of txbox, so it
 * shows what is really on the wire. */
#ifndef SUPPORT_BROKER_H
#define SUPPORT_BROKER_H

#include "support/check.h"

typedef struct {
    bool is_kafka;
    const char *url;      /* what programs are given; a test may point it at a proxy */
    const char *exchange; /* RabbitMQ only; unique to the test */
    const struct witness_ops *ops;
    void *witness;
} test_broker;

/* Key, id and type travel where txbox puts them on each broker. NULL leaves one out. */
typedef struct {
    const char *topic, *key, *id, *type;
    const char *body;           /* has a NUL after it when read */
    size_t size, key_size;      /* when publishing, 0 means strlen */
    const char *const *headers; /* LIST(name, value, ...); when read, all that were on the wire */
    int partition;              /* Kafka; when publishing, used only with `to_partition` */
    bool to_partition;
    const char *content_type; /* RabbitMQ */
    bool persistent;          /* RabbitMQ, when read */
} test_message;

const char *shared_kafka_url(void);
const char *shared_rabbitmq_url(void);

test_broker *broker_open(const char *url);

/* Makes a topic that broker_read can read. On RabbitMQ that is the exchange and a bound queue.
 * `config` is NULL or LIST(name, value, ...): Kafka topic settings or RabbitMQ queue arguments. */
void broker_create_topic(test_broker *broker, const char *topic, int partitions,
                         const char *const *config);
void broker_delete_topic(test_broker *broker, const char *topic);
/* The same under a unique name. */
const char *broker_new_topic(test_broker *broker, int partitions);
/* For a topic that only consumers read. RabbitMQ gets no queue of the witness, which would take
 * the messages that a relay must hold back until the consumer's own queue exists. */
const char *broker_new_consumer_topic(test_broker *broker, int partitions);

/* A unique consumer name. Its RabbitMQ queue is deleted when the test ends. */
const char *broker_new_consumer(test_broker *broker);
/* Waits until what is published from now on will reach that consumer. */
void broker_wait_for_consumer(test_broker *broker, const char *consumer);
/* Messages that the consumer has not acknowledged. RabbitMQ leaves out those that a running
 * consumer holds. */
int64_t broker_backlog(test_broker *broker, const char *consumer, const char *topic);

/* broker_publish(broker, .topic = topic, .key = "a", .id = "1", .body = "x") waits for the
 * broker's confirmation. For many, use broker_send and then broker_flush. */
#define broker_publish(broker, ...) (broker_send(broker, __VA_ARGS__), broker_flush(broker))
#define broker_send(broker, ...) broker_send_message(broker, (test_message){__VA_ARGS__})
void broker_send_message(test_broker *broker, test_message message);
void broker_flush(test_broker *broker);

/* The next message of a topic. On RabbitMQ a read empties the whole queue into the witness. */
const test_message *broker_read(test_broker *broker, const char *topic);
/* NULL if none comes in time. */
const test_message *broker_try_read(test_broker *broker, const char *topic, int timeout_ms);
/* How many have arrived, read or not. On Kafka, transaction markers count too. */
int64_t broker_count(test_broker *broker, const char *topic);

/* Where another reader finds a topic's messages: the Kafka topic, or the witness's queue. */
const char *broker_source_of(test_broker *broker, const char *topic);

/* NULL if absent. */
const char *message_header(const test_message *message, const char *name);

/* Kafka only. The first replaces all of a topic's settings; the second gives N of "brokerN". */
void kafka_configure_topic(test_broker *broker, const char *topic, const char *const *config);
int kafka_leader(test_broker *broker, const char *topic, int partition);

/* Kafka only: adds partitions until there are this many. */
void kafka_grow_topic(test_broker *broker, const char *topic, int partitions);

/* Deletes it, and creates another of the same name. */
void kafka_remake_topic(test_broker *broker, const char *topic, int partitions);

/* Kafka only: deletes a partition's records before an offset, as retention does. -1 is all. */
void kafka_delete_records(test_broker *broker, const char *topic, int partition, int64_t before);

#endif
