/* What kafka.c and rabbitmq.c give to broker.c. */
#ifndef SUPPORT_WITNESS_H
#define SUPPORT_WITNESS_H

#include "support/broker.h"

typedef struct witness_ops {
    /* `tidy` asks for topics and queues to be deleted when the test ends. */
    void *(*open)(const test_broker *broker, bool tidy);
    void (*create_topic)(void *self, const char *topic, int partitions, const char *const *config,
                         bool readable);
    void (*delete_topic)(void *self, const char *topic);
    void (*adopt_consumer)(void *self, const char *consumer);
    bool (*reaches_consumer)(void *self, const char *consumer);
    int64_t (*backlog)(void *self, const char *consumer, const char *topic);
    void (*send)(void *self, const test_message *message);
    void (*flush)(void *self);
    const test_message *(*read)(void *self, const char *topic, int timeout_ms);
    int64_t (*count)(void *self, const char *topic);
} witness_ops;

const char *rabbitmq_witness_queue(void *self, const char *topic);

extern const witness_ops kafka_witness, rabbitmq_witness;

#endif
