#include "tests/kafka/stored_reader.h"

#include "consumer/position/offsets.h"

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
        assert_true(now_ms() - began_ms < WAIT_LIMIT_S * 1000);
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
        if (now_ms() - began_ms > WAIT_LIMIT_S * 1000)
            assert_string_equal(stored_position(f, partition), position);
    }
}
