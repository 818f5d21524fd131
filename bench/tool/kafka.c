#include "bench/tool/broker.h"

static rd_kafka_t *client;
static rd_kafka_topic_t *topic;
static int64_t unconfirmed;

static void on_answer(rd_kafka_t *handle, const rd_kafka_message_t *answer, void *user)
{
    (void)handle, (void)user;
    if (answer->err != RD_KAFKA_RESP_ERR_NO_ERROR)
        fail("Kafka: %s", rd_kafka_err2str(answer->err));
    unconfirmed--;
}

static void set(rd_kafka_conf_t *conf, const char *name, const char *value)
{
    char why[256];
    if (rd_kafka_conf_set(conf, name, value, why, sizeof why) != RD_KAFKA_CONF_OK)
        fail("%s", why);
}

/* `properties` are names and values, up to a NULL. */
static rd_kafka_t *open_client(rd_kafka_type_t type, const char *const *properties)
{
    char why[256];
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    set(conf, "bootstrap.servers", text_of("broker") + strlen("kafka://"));
    set(conf, "socket.nagle.disable", "true");
    for (; *properties != NULL; properties += 2)
        set(conf, properties[0], properties[1]);
    if (type == RD_KAFKA_PRODUCER)
        rd_kafka_conf_set_dr_msg_cb(conf, on_answer);
    rd_kafka_t *handle = rd_kafka_new(type, conf, why, sizeof why);
    if (handle == NULL)
        fail("%s", why);
    return handle;
}

static rd_kafka_queue_t *open_admin(void)
{
    if (client == NULL)
        client = open_client(RD_KAFKA_PRODUCER, (const char *[]){NULL});
    return rd_kafka_queue_get_main(client);
}

static void await_answer(rd_kafka_queue_t *answers)
{
    rd_kafka_event_t *answer = rd_kafka_queue_poll(answers, WAIT_LIMIT_MS);
    if (answer == NULL || rd_kafka_event_error(answer) != RD_KAFKA_RESP_ERR_NO_ERROR)
        fail("Kafka did not change the topic");
    rd_kafka_event_destroy(answer);
}

/* -1 while a partition has no leader. */
static int64_t depth(void)
{
    rd_kafka_queue_destroy(open_admin());
    rd_kafka_topic_partition_list_t *ends = rd_kafka_topic_partition_list_new(PARTITIONS);
    for (int i = 0; i < PARTITIONS; i++)
        rd_kafka_topic_partition_list_add(ends, text_of("topic"), i)->offset = RD_KAFKA_OFFSET_END;
    bool is_known = rd_kafka_offsets_for_times(client, ends, WAIT_LIMIT_MS) == 0;
    int64_t sum = 0;
    for (int i = 0; i < PARTITIONS; i++) {
        is_known &= ends->elems[i].err == RD_KAFKA_RESP_ERR_NO_ERROR && ends->elems[i].offset >= 0;
        sum += ends->elems[i].offset;
    }
    rd_kafka_topic_partition_list_destroy(ends);
    return is_known ? sum : -1;
}

static void create(void)
{
    rd_kafka_queue_t *answers = open_admin();
    rd_kafka_NewTopic_t *wanted =
        rd_kafka_NewTopic_new(text_of("topic"), PARTITIONS, (int)number_of("replicas"), NULL, 0);
    rd_kafka_CreateTopics(client, &wanted, 1, NULL, answers);
    await_answer(answers);
}

static void destroy(void)
{
    rd_kafka_queue_t *answers = open_admin();
    rd_kafka_DeleteTopic_t *unwanted = rd_kafka_DeleteTopic_new(text_of("topic"));
    rd_kafka_DeleteTopics(client, &unwanted, 1, NULL, answers);
    await_answer(answers);
}

static void open_producer(void)
{
    client = open_client(RD_KAFKA_PRODUCER,
                         (const char *[]){"enable.idempotence", "true", "partitioner",
                                          "murmur2_random", "linger.ms", text_of("linger"),
                                          "queue.buffering.max.messages", "1000000", NULL});
    topic = rd_kafka_topic_new(client, text_of("topic"), NULL);
    const struct rd_kafka_metadata *metadata;
    if (rd_kafka_metadata(client, 0, topic, &metadata, WAIT_LIMIT_MS) != RD_KAFKA_RESP_ERR_NO_ERROR)
        fail("Kafka does not answer");
    rd_kafka_metadata_destroy(metadata);
}

static void publish(const char *id, txbox_bytes key, txbox_bytes payload)
{
    if (client == NULL)
        open_producer();
    rd_kafka_resp_err_t code = rd_kafka_producev(
        client, RD_KAFKA_V_RKT(topic), RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
        RD_KAFKA_V_KEY(key.data, key.size), RD_KAFKA_V_VALUE((void *)payload.data, payload.size),
        RD_KAFKA_V_HEADER("id", id, -1), RD_KAFKA_V_END);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
        fail("Kafka: %s", rd_kafka_err2str(code));
    unconfirmed++;
}

static void confirm(int64_t leave)
{
    /* Unlike a poll, a flush does not linger. */
    if (leave == 0 && unconfirmed > 0)
        rd_kafka_flush(client, WAIT_LIMIT_MS);
    while (unconfirmed > leave)
        rd_kafka_poll(client, 100);
}

rd_kafka_t *kafka_reader(int64_t index, int64_t readers)
{
    /* A fetcher that fills its queue sleeps for a second, so the queue is made large. */
    rd_kafka_t *reader = open_client(
        RD_KAFKA_CONSUMER,
        (const char *[]){"group.id", "reader", "enable.auto.offset.store", "false",
                         "queued.min.messages", "10000000", "queued.max.messages.kbytes", "1000000",
                         "fetch.wait.max.ms", "100", NULL});
    rd_kafka_poll_set_consumer(reader);
    rd_kafka_topic_partition_list_t *share = rd_kafka_topic_partition_list_new(PARTITIONS);
    for (int64_t i = index; i < PARTITIONS; i += readers)
        rd_kafka_topic_partition_list_add(share, text_of("topic"), (int32_t)i)->offset = 0;
    rd_kafka_assign(reader, share);
    rd_kafka_topic_partition_list_destroy(share);
    return reader;
}

static void subscribe(void)
{
    client = kafka_reader(0, 1);
}

static txbox_bytes receive(void)
{
    static rd_kafka_message_t *record;
    if (record != NULL)
        rd_kafka_message_destroy(record);
    record = rd_kafka_consumer_poll(client, WAIT_LIMIT_MS);
    if (record == NULL)
        return (txbox_bytes){0};
    if (record->err != RD_KAFKA_RESP_ERR_NO_ERROR)
        fail("Kafka: %s", rd_kafka_message_errstr(record));
    return (txbox_bytes){record->payload, record->len};
}

const broker kafka = {create, destroy, depth, publish, confirm, subscribe, receive};
