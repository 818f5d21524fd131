/* The topic, or on RabbitMQ the quorum queue, that the arguments `broker` and `topic` name, through
 * the broker's own client. A process only sends, only receives, or only manages. */
#pragma once

#include "bench/tool/tool.h"

#include <librdkafka/rdkafka.h>

enum { PARTITIONS = 8, WAIT_LIMIT_MS = 60000 };

typedef struct {
    void (*create)(void);
    void (*destroy)(void);
    int64_t (*depth)(void);

    /* Durably, with the acknowledgements that txbox asks for. */
    void (*send)(const char *id, txbox_bytes key, txbox_bytes payload);
    /* Waits until no more than so many messages are unconfirmed. */
    void (*confirm)(int64_t leave);

    void (*subscribe)(void);
    /* The next payload, valid until the next call; absent after WAIT_LIMIT_MS of silence. */
    txbox_bytes (*receive)(void);
} broker;

extern const broker kafka, rabbitmq;
const broker *chosen_broker(void);

/* Reads, from the start, every partition whose number is `index` modulo `readers`. */
rd_kafka_t *kafka_reader(int64_t index, int64_t readers);
