#include <librdkafka/rdkafka.h>

#include "support/lifetime.h"
#include "support/url.h"
#include "support/witness.h"

enum { TIMEOUT_MS = WAIT_LIMIT_S * 1000, METADATA_TIMEOUT_MS = 5000 };

/* Reads every partition of one topic from its start, outside any group. */
typedef struct reader {
    const char *name;
    rd_kafka_t *client;
    rd_kafka_topic_t *topic;
    rd_kafka_queue_t *queue;
    int partitions;
    struct reader *next;
} reader;

typedef struct {
    const char *servers;
    bool tidy;
    rd_kafka_t *producer;
    rd_kafka_resp_err_t delivery_error;
    reader *readers;
} kafka;

typedef struct {
    kafka *owner;
    const char *name;
} made_topic;

static void check(rd_kafka_resp_err_t error, const char *doing)
{
    if (error != RD_KAFKA_RESP_ERR_NO_ERROR)
        fail_test("Kafka: %s: %s", doing, rd_kafka_err2str(error));
}

static void on_delivery(rd_kafka_t *client, const rd_kafka_message_t *message, void *self)
{
    (void)client;
    if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR)
        ((kafka *)self)->delivery_error = message->err;
}

static rd_kafka_t *new_client(kafka *k, rd_kafka_type_t type, const char *const *settings)
{
    char error[256];
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    const char *const *common =
        LIST("bootstrap.servers", k->servers, "log_level", "0", "socket.nagle.disable", "true",
             "reconnect.backoff.max.ms", "500", "allow.auto.create.topics", "false");
    for (const char *const *list = common; list != NULL; list = list == common ? settings : NULL)
        for (size_t i = 0; list[i] != NULL; i += 2)
            if (rd_kafka_conf_set(conf, list[i], list[i + 1], error, sizeof error) != 0)
                fail_test("Kafka: %s", error);
    rd_kafka_conf_set_opaque(conf, k);
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    rd_kafka_t *client = rd_kafka_new(type, conf, error, sizeof error);
    if (client == NULL)
        fail_test("Kafka: %s", error);
    return client;
}

static void destroy_client(void *client)
{
    rd_kafka_destroy(client);
}

static void *open_witness(const test_broker *broker, bool tidy)
{
    kafka *k = test_memory(sizeof *k);
    k->servers = url_hosts(broker->url);
    k->tidy = tidy;
    k->producer = new_client(k, RD_KAFKA_PRODUCER,
                             LIST("enable.idempotence", "true", "partitioner", "murmur2_random",
                                  "message.max.bytes", "33554432", "linger.ms", "1",
                                  "queue.buffering.max.messages", "10000000"));
    defer(destroy_client, k->producer);
    return k;
}

/* Gives the number of partitions, or 0 until each has a leader. `leader` is that of `partition`. */
static int look_up(rd_kafka_t *client, const char *name, int partition, int *leader)
{
    const struct rd_kafka_metadata *metadata;
    rd_kafka_topic_t *topic = rd_kafka_topic_new(client, name, NULL);
    rd_kafka_resp_err_t error = rd_kafka_metadata(client, 0, topic, &metadata, METADATA_TIMEOUT_MS);
    rd_kafka_topic_destroy(topic);
    if (error != RD_KAFKA_RESP_ERR_NO_ERROR)
        return 0;
    int count = metadata->topics[0].partition_cnt;
    for (int i = 0; i < count; i++) {
        const rd_kafka_metadata_partition_t *found = &metadata->topics[0].partitions[i];
        if (found->leader < 0)
            count = 0;
        if (found->id == partition)
            *leader = found->leader;
    }
    rd_kafka_metadata_destroy(metadata);
    return count;
}

static int partitions_of(rd_kafka_t *client, const char *topic)
{
    int count;
    wait_until((count = look_up(client, topic, -1, &(int){0})) > 0);
    return count;
}

int kafka_leader(test_broker *broker, const char *topic, int partition)
{
    int leader = -1;
    wait_until(look_up(((kafka *)broker->witness)->producer, topic, partition, &leader) > 0);
    return leader;
}

/* Waits for the answer to a request about one topic, and destroys the queue. */
static rd_kafka_resp_err_t admin_answer(rd_kafka_queue_t *queue)
{
    size_t count;
    rd_kafka_event_t *event = rd_kafka_queue_poll(queue, TIMEOUT_MS);
    rd_kafka_resp_err_t error = event ? rd_kafka_event_error(event) : RD_KAFKA_RESP_ERR__TIMED_OUT;
    rd_kafka_event_type_t type = error ? RD_KAFKA_EVENT_NONE : rd_kafka_event_type(event);
    if (type == RD_KAFKA_EVENT_CREATETOPICS_RESULT)
        error = rd_kafka_topic_result_error(*rd_kafka_CreateTopics_result_topics(event, &count));
    if (type == RD_KAFKA_EVENT_DELETETOPICS_RESULT)
        error = rd_kafka_topic_result_error(*rd_kafka_DeleteTopics_result_topics(event, &count));
    if (type == RD_KAFKA_EVENT_CREATEPARTITIONS_RESULT)
        error =
            rd_kafka_topic_result_error(*rd_kafka_CreatePartitions_result_topics(event, &count));
    if (type == RD_KAFKA_EVENT_ALTERCONFIGS_RESULT)
        error =
            rd_kafka_ConfigResource_error(*rd_kafka_AlterConfigs_result_resources(event, &count));
    rd_kafka_event_destroy(event);
    rd_kafka_queue_destroy(queue);
    return error;
}

static void delete_topic(void *self, const char *name)
{
    kafka *k = self;
    rd_kafka_queue_t *queue = rd_kafka_queue_new(k->producer);
    rd_kafka_DeleteTopic_t *request = rd_kafka_DeleteTopic_new(name);
    rd_kafka_DeleteTopics(k->producer, &request, 1, NULL, queue);
    rd_kafka_DeleteTopic_destroy(request);
    rd_kafka_resp_err_t error = admin_answer(queue);
    if (error != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
        check(error, "delete a topic");
}

static void delete_made_topic(void *topic)
{
    delete_topic(((made_topic *)topic)->owner, ((made_topic *)topic)->name);
}

static int64_t end_offset(kafka *k, const char *topic, int partition)
{
    int64_t low, high;
    wait_until(rd_kafka_query_watermark_offsets(k->producer, topic, partition, &low, &high,
                                                METADATA_TIMEOUT_MS) == 0);
    return high;
}

static int64_t count_messages(void *self, const char *topic)
{
    kafka *k = self;
    int64_t count = 0;
    for (int partition = partitions_of(k->producer, topic); partition-- > 0;)
        count += end_offset(k, topic, partition);
    return count;
}

static void create_topic(void *self, const char *name, int partitions, const char *const *config,
                         bool readable)
{
    (void)readable;
    kafka *k = self;
    char error[256];
    rd_kafka_NewTopic_t *request = rd_kafka_NewTopic_new(name, partitions, -1, error, sizeof error);
    assert_non_null(request);
    for (; config != NULL && *config != NULL; config += 2)
        rd_kafka_NewTopic_set_config(request, config[0], config[1]);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(k->producer);
    rd_kafka_CreateTopics(k->producer, &request, 1, NULL, queue);
    rd_kafka_NewTopic_destroy(request);
    check(admin_answer(queue), "create a topic");
    if (k->tidy)
        defer(delete_made_topic, test_copy(&(made_topic){k, name}, sizeof(made_topic)));
    /* A leader is named before it is ready. It could refuse one batch and then take the next. */
    count_messages(k, name);
}

void kafka_delete_records(test_broker *broker, const char *topic, int partition, int64_t before)
{
    kafka *k = broker->witness;
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(list, topic, partition)->offset = before;
    rd_kafka_DeleteRecords_t *request = rd_kafka_DeleteRecords_new(list);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(k->producer);
    rd_kafka_DeleteRecords(k->producer, &request, 1, NULL, queue);
    rd_kafka_DeleteRecords_destroy(request);
    rd_kafka_topic_partition_list_destroy(list);
    check(admin_answer(queue), "delete records");
}

void kafka_grow_topic(test_broker *broker, const char *topic, int partitions)
{
    kafka *k = broker->witness;
    rd_kafka_NewPartitions_t *request = rd_kafka_NewPartitions_new(topic, partitions, NULL, 0);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(k->producer);
    rd_kafka_CreatePartitions(k->producer, &request, 1, NULL, queue);
    rd_kafka_NewPartitions_destroy(request);
    check(admin_answer(queue), "add partitions");
    wait_until(partitions_of(k->producer, topic) == partitions);
    count_messages(k, topic);
}

void kafka_configure_topic(test_broker *broker, const char *topic, const char *const *config)
{
    kafka *k = broker->witness;
    rd_kafka_ConfigResource_t *request =
        rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic);
    for (; config != NULL && *config != NULL; config += 2)
        rd_kafka_ConfigResource_set_config(request, config[0], config[1]);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(k->producer);
    rd_kafka_AlterConfigs(k->producer, &request, 1, NULL, queue);
    rd_kafka_ConfigResource_destroy(request);
    check(admin_answer(queue), "configure a topic");
}

/* A group needs no preparing: it starts from the beginning of the topic. */
static void adopt_consumer(void *self, const char *consumer)
{
    (void)self;
    (void)consumer;
}

static bool reaches_consumer(void *self, const char *consumer)
{
    (void)self;
    (void)consumer;
    return true;
}

static int64_t backlog(void *self, const char *consumer, const char *topic)
{
    int64_t left = count_messages(self, topic);
    int partitions = partitions_of(((kafka *)self)->producer, topic);
    rd_kafka_t *client = new_client(self, RD_KAFKA_CONSUMER, LIST("group.id", consumer));
    rd_kafka_topic_partition_list_t *offsets = rd_kafka_topic_partition_list_new(partitions);
    rd_kafka_topic_partition_list_add_range(offsets, topic, 0, partitions - 1);
    wait_until(rd_kafka_committed(client, offsets, METADATA_TIMEOUT_MS) == 0);
    for (int i = 0; i < partitions; i++)
        left -= offsets->elems[i].offset > 0 ? offsets->elems[i].offset : 0;
    rd_kafka_topic_partition_list_destroy(offsets);
    rd_kafka_destroy(client);
    return left;
}

static void send_message(void *self, const test_message *message)
{
    rd_kafka_headers_t *headers = rd_kafka_headers_new(4);
    if (message->id != NULL)
        rd_kafka_header_add(headers, "id", -1, message->id, -1);
    if (message->type != NULL)
        rd_kafka_header_add(headers, "type", -1, message->type, -1);
    for (const char *const *header = message->headers; header && *header; header += 2)
        rd_kafka_header_add(headers, header[0], -1, header[1], -1);
    int32_t partition = message->to_partition ? message->partition : RD_KAFKA_PARTITION_UA;
    check(rd_kafka_producev(((kafka *)self)->producer, RD_KAFKA_V_TOPIC(message->topic),
                            RD_KAFKA_V_PARTITION(partition),
                            RD_KAFKA_V_KEY(message->key, message->key_size),
                            RD_KAFKA_V_VALUE((void *)message->body, message->size),
                            RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_HEADERS(headers),
                            RD_KAFKA_V_END),
          "produce");
}

static void flush(void *self)
{
    kafka *k = self;
    check(rd_kafka_flush(k->producer, TIMEOUT_MS), "flush");
    check(k->delivery_error, "deliver");
}

static void close_reader(void *self)
{
    reader *r = self;
    for (int partition = 0; partition < r->partitions; partition++)
        rd_kafka_consume_stop(r->topic, partition);
    rd_kafka_queue_destroy(r->queue);
    rd_kafka_topic_destroy(r->topic);
    rd_kafka_destroy(r->client);
}

static reader *reader_of(kafka *k, const char *topic)
{
    for (reader *r = k->readers; r != NULL; r = r->next)
        if (strcmp(r->name, topic) == 0)
            return r;
    reader *r = test_memory(sizeof *r);
    *r = (reader){.name = textf("%s", topic), .next = k->readers};
    k->readers = r;
    /* Offset 0 is asked for by number, which saves a round of offset queries. */
    r->client = new_client(k, RD_KAFKA_CONSUMER,
                           LIST("fetch.wait.max.ms", "100", "fetch.error.backoff.ms", "50",
                                "enable.auto.commit", "false", "auto.offset.reset", "earliest"));
    r->topic = rd_kafka_topic_new(r->client, topic, NULL);
    r->queue = rd_kafka_queue_new(r->client);
    defer(close_reader, r);
    r->partitions = partitions_of(r->client, topic);
    for (int partition = 0; partition < r->partitions; partition++)
        assert_int_equal(rd_kafka_consume_start_queue(r->topic, partition, 0, r->queue), 0);
    return r;
}

static const char *const *copy_headers(const rd_kafka_message_t *record)
{
    rd_kafka_headers_t *headers;
    size_t count = rd_kafka_message_headers(record, &headers) ? 0 : rd_kafka_header_cnt(headers);
    const char **list = test_memory((2 * count + 1) * sizeof *list);
    for (size_t i = 0; i < count; i++) {
        const char *name;
        const void *value;
        size_t size;
        rd_kafka_header_get_all(headers, i, &name, &value, &size);
        list[2 * i] = textf("%s", name);
        list[2 * i + 1] = test_copy(value, size);
    }
    return list;
}

static const test_message *read_message(void *self, const char *topic, int timeout_ms)
{
    reader *r = reader_of(self, topic);
    int64_t deadline_ms = now_ms() + timeout_ms;
    rd_kafka_message_t *record;
    while ((record = rd_kafka_consume_queue(r->queue, timeout_ms)) != NULL && record->err) {
        rd_kafka_message_destroy(record);
        timeout_ms = now_ms() < deadline_ms ? (int)(deadline_ms - now_ms()) : 0;
    }
    if (record == NULL)
        return NULL;
    test_message *message = test_memory(sizeof *message);
    *message = (test_message){.topic = r->name,
                              .key = test_copy(record->key, record->key_len),
                              .key_size = record->key_len,
                              .body = test_copy(record->payload, record->len),
                              .size = record->len,
                              .headers = copy_headers(record),
                              .partition = record->partition};
    message->id = message_header(message, "id");
    message->type = message_header(message, "type");
    rd_kafka_message_destroy(record);
    return message;
}

const witness_ops kafka_witness = {
    .open = open_witness,
    .create_topic = create_topic,
    .delete_topic = delete_topic,
    .adopt_consumer = adopt_consumer,
    .reaches_consumer = reaches_consumer,
    .backlog = backlog,
    .send = send_message,
    .flush = flush,
    .read = read_message,
    .count = count_messages,
};
