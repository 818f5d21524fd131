#include "tests/kafka/stored_reader.h"

#include "consumer/position/offsets.h"

#include <librdkafka/rdkafka.h>

const char *new_subscriber(fixture *f, const char *topic)
{
    const char *name = broker_new_consumer(f->broker);
    sql(f->db,
        "WITH made AS (INSERT INTO txbox.owner (kind, name) VALUES ('consumer', '%s') RETURNING "
        "id) "
        "INSERT INTO txbox.subscription (owner, topic) SELECT id, '%s' FROM made",
        name, topic);
    return name;
}

static void free_stored(void *self)
{
    stored_reader *r = self;
    close_reader(&r->reader);
    txbox_db_free(r->db);
}

static void count_revoke(void *r)
{
    ((stored_reader *)r)->revokes++;
}

stored_reader *open_stored(fixture *f, const char *consumer, const char *topic)
{
    const txbox_settings *settings =
        settings_for(f, LIST("database.url", f->db->url, "broker.timeout", "6s"));
    stored_reader *r = test_memory(sizeof *r);
    defer(free_stored, r);
    r->owner = sql_int(f->db, "SELECT id FROM txbox.owner WHERE name = '%s'", consumer);
    r->db = txbox_db_new(settings, "test");
    must(txbox_db_connect(r->db, &err));
    r->topic = topic;
    r->reader.subscription = (txbox_subscription){
        consumer, &r->topic, 1, .on_revoke = count_revoke, .user = r, .stores_offsets = true};
    must(txbox_source_open(&r->reader.source, settings, &r->reader.subscription, &err));
    return r;
}

void sync_offsets(stored_reader *r)
{
    PGresult *rows;
    txbox_offsets_queue(r->reader.source, r->db, r->owner);
    txbox_db_send(r->db);
    must(txbox_db_finish(r->db, &rows, &err));
    txbox_offsets_take(r->reader.source, rows);
    PQclear(rows);
}

void close_stored(stored_reader *r)
{
    sync_offsets(r);
    close_reader(&r->reader);
}

txbox_delivery poll_stored(stored_reader *r)
{
    if (txbox_offsets_are_due(r->reader.source) || txbox_offsets_have_moved(r->reader.source))
        sync_offsets(r);
    return try_receive(&r->reader, 20);
}

txbox_delivery receive_stored(stored_reader *r)
{
    txbox_delivery delivery;
    for (int64_t began_ms = now_ms(); (delivery = poll_stored(r)).message == NULL;)
        assert_true(now_ms() - began_ms < PATIENCE_S * 1000);
    return delivery;
}

void consume_numbers(stored_reader *r, int first, int count)
{
    for (int i = first; i < first + count; i++) {
        txbox_delivery delivery = receive_stored(r);
        assert_int_equal(delivery.notice, TXBOX_NOTICE_NONE);
        assert_string_equal(delivery.message->id.data, textf("%d", i));
        txbox_source_ack(r->reader.source, delivery.receipt);
    }
}

txbox_receipt expect_notice(stored_reader *r, txbox_notice notice)
{
    txbox_delivery delivery = receive_stored(r);
    assert_int_equal(delivery.notice, notice);
    return delivery.receipt;
}

const char *stored_position(fixture *f, int partition)
{
    return sql_text(f->db,
                    "SELECT coalesce(min(topic_version || '/' || next_offset), 'none') "
                    "FROM txbox.kafka_offset WHERE partition = %d",
                    partition);
}

void wait_for_position(fixture *f, stored_reader *r, int partition, const char *position)
{
    for (int64_t began_ms = now_ms(); strcmp(stored_position(f, partition), position) != 0;) {
        assert_null(poll_stored(r).message);
        if (now_ms() - began_ms > PATIENCE_S * 1000)
            assert_string_equal(stored_position(f, partition), position);
    }
}

typedef struct {
    rd_kafka_t *client;
    rd_kafka_queue_t *queue;
} admin;

static admin open_admin(fixture *f)
{
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set(conf, "bootstrap.servers", url_hosts(f->broker->url), NULL, 0);
    rd_kafka_t *client = rd_kafka_new(RD_KAFKA_PRODUCER, conf, NULL, 0);
    return (admin){client, rd_kafka_queue_new(client)};
}

static void await_answer(admin self)
{
    rd_kafka_event_t *answer = rd_kafka_queue_poll(self.queue, PATIENCE_S * 1000);
    assert_int_equal(rd_kafka_event_error(answer), RD_KAFKA_RESP_ERR_NO_ERROR);
    rd_kafka_event_destroy(answer);
    rd_kafka_queue_destroy(self.queue);
    rd_kafka_destroy(self.client);
}

void delete_records(fixture *f, const char *topic, int partition, int64_t before)
{
    admin self = open_admin(f);
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(list, topic, partition)->offset = before;
    rd_kafka_DeleteRecords_t *request = rd_kafka_DeleteRecords_new(list);
    rd_kafka_DeleteRecords(self.client, &request, 1, NULL, self.queue);
    rd_kafka_DeleteRecords_destroy(request);
    rd_kafka_topic_partition_list_destroy(list);
    await_answer(self);
}

void grow_topic(fixture *f, const char *topic, int partitions)
{
    admin self = open_admin(f);
    rd_kafka_NewPartitions_t *request =
        rd_kafka_NewPartitions_new(topic, (size_t)partitions, NULL, 0);
    rd_kafka_CreatePartitions(self.client, &request, 1, NULL, self.queue);
    rd_kafka_NewPartitions_destroy(request);
    await_answer(self);
    wait_until(kafka_leader(f->broker, topic, partitions - 1) >= 0);
    broker_count(f->broker, topic);
}

/* With a new witness, since the old one's producer goes on with the old topic's numbers. */
void remake_topic(fixture *f, const char *topic, int partitions)
{
    broker_delete_topic(f->broker, topic);
    f->broker = broker_open(f->broker->url);
    broker_create_topic(f->broker, topic, partitions, NULL);
}
