#include "support/broker.h"

#include "support/lifetime.h"
#include "support/url.h"
#include "support/witness.h"

const char *shared_kafka_url(void)
{
    return url_from_environment("TXBOX_TEST_KAFKA_URL");
}

const char *shared_rabbitmq_url(void)
{
    return url_from_environment("TXBOX_TEST_RABBITMQ_URL");
}

test_broker *broker_open(const char *url)
{
    test_broker *broker = test_memory(sizeof *broker);
    broker->url = url;
    broker->is_kafka = strncmp(url, "kafka", 5) == 0;
    broker->exchange = broker->is_kafka ? NULL : unique_name("exchange");
    broker->ops = broker->is_kafka ? &kafka_witness : &rabbitmq_witness;
    /* A private server may be down by the end, and goes with all its data anyway. */
    bool shared =
        url_is_in(broker->is_kafka ? "TXBOX_TEST_KAFKA_URL" : "TXBOX_TEST_RABBITMQ_URL", url);
    broker->witness = broker->ops->open(broker, shared);
    return broker;
}

void broker_create_topic(test_broker *broker, const char *topic, int partitions,
                         const char *const *config)
{
    broker->ops->create_topic(broker->witness, topic, partitions, config, true);
}

void broker_delete_topic(test_broker *broker, const char *topic)
{
    broker->ops->delete_topic(broker->witness, topic);
}

/* With a new witness, since the old one's producer would go on with the old topic's numbers. */
void kafka_remake_topic(test_broker *broker, const char *topic, int partitions)
{
    broker_delete_topic(broker, topic);
    *broker = *broker_open(broker->url);
    broker_create_topic(broker, topic, partitions, NULL);
}

const char *broker_new_topic(test_broker *broker, int partitions)
{
    const char *topic = unique_name("topic");
    broker_create_topic(broker, topic, partitions, NULL);
    return topic;
}

const char *broker_new_consumer_topic(test_broker *broker, int partitions)
{
    const char *topic = unique_name("topic");
    broker->ops->create_topic(broker->witness, topic, partitions, NULL, false);
    return topic;
}

const char *broker_new_consumer(test_broker *broker)
{
    const char *consumer = unique_name("consumer");
    broker->ops->adopt_consumer(broker->witness, consumer);
    return consumer;
}

void broker_wait_for_consumer(test_broker *broker, const char *consumer)
{
    wait_until(broker->ops->reaches_consumer(broker->witness, consumer));
}

int64_t broker_backlog(test_broker *broker, const char *consumer, const char *topic)
{
    return broker->ops->backlog(broker->witness, consumer, topic);
}

void broker_send_message(test_broker *broker, test_message message)
{
    if (message.body != NULL && message.size == 0)
        message.size = strlen(message.body);
    if (message.key != NULL && message.key_size == 0)
        message.key_size = strlen(message.key);
    broker->ops->send(broker->witness, &message);
}

void broker_flush(test_broker *broker)
{
    broker->ops->flush(broker->witness);
}

const test_message *broker_try_read(test_broker *broker, const char *topic, int timeout_ms)
{
    return broker->ops->read(broker->witness, topic, timeout_ms);
}

const test_message *broker_read(test_broker *broker, const char *topic)
{
    const test_message *message = broker_try_read(broker, topic, WAIT_LIMIT_S * 1000);
    if (message == NULL)
        fail_test("no message arrived on %s", topic);
    return message;
}

int64_t broker_count(test_broker *broker, const char *topic)
{
    return broker->ops->count(broker->witness, topic);
}

const char *broker_source_of(test_broker *broker, const char *topic)
{
    return broker->is_kafka ? topic : rabbitmq_witness_queue(broker->witness, topic);
}

const char *message_header(const test_message *message, const char *name)
{
    for (const char *const *header = message->headers; header && *header; header += 2)
        if (strcmp(header[0], name) == 0)
            return header[1];
    return NULL;
}
