/* Order within a key when a topic gets more partitions, as a source sees to it. */
#include "tests/kafka/stored_reader.h"

enum { ORDERS = 11, BILLING = 22 }; /* two origins */

typedef struct {
    int partition, id;
    int64_t origin; /* 0 for no stamp */
    int partitions, old_partitions;
} record;

#define send_records(f, topic, ...) send_list(f, topic, (const record[]){__VA_ARGS__, {-1}})

static void send_list(fixture *f, const char *topic, const record *records)
{
    for (const record *r = records; r->partition >= 0; r++) {
        char text[TXBOX_STAMP_SIZE];
        txbox_stamp stamp = {r->origin, 1000 + r->id, 1000, .partitions = r->partitions,
                             .old_partitions = r->old_partitions};
        txbox_bytes header =
            txbox_stamp_print(&stamp, txbox_stamp_check(txbox_bytes_of(topic), r->partition), text);
        broker_send(f->broker, .topic = topic, .id = textf("%d", r->id), .body = "body",
                    .headers = r->origin != 0 ? LIST(TXBOX_STAMP_HEADER, header.data) : NULL,
                    .to_partition = true, .partition = r->partition);
    }
    broker_flush(f->broker);
}

static txbox_receipt expect_id(stored_reader *r, int id)
{
    txbox_delivery delivery = receive_stored(r);
    assert_string_equal(delivery.message->id.data, textf("%d", id));
    return delivery.receipt;
}

static const char *holds(fixture *f)
{
    return sql_text(f->db,
                    "SELECT coalesce(string_agg(partition::text, ' ' ORDER BY partition), '') "
                    "FROM txbox.kafka_offset WHERE hold IS NOT NULL");
}

/* Nothing may come meanwhile. */
static void wait_for_holds(fixture *f, stored_reader *r, const char *partitions)
{
    wait_until((assert_null(poll_stored(r).message), strcmp(holds(f), partitions) == 0));
}

static void a_moved_key_waits_for_its_old_partition_and_says_so(fixture *f)
{
    const char *topic = broker_new_topic(f->broker, 4), *consumer = new_subscriber(f, topic);
    send_records(f, topic, {0, 1, ORDERS}, {3, 2, ORDERS, 4, 2}, {3, 3, ORDERS, 4, 2});
    stored_reader *r = open_stored(f, consumer, topic);
    expect_id(r, 1);
    wait_for_holds(f, r, "3");
    assert_contains(sql_text(f->db, "SELECT max(hold) FROM txbox.kafka_offset"),
                    "went from 2 partitions to 4, so partition 3 waits until the older messages in "
                    "partition 0 are consumed");
    close_stored(r);

    sql(f->db, "CREATE TABLE dump AS TABLE txbox.kafka_offset");
    for (int restores = 0; restores < 2; restores++) {
        r = open_stored(f, consumer, topic);
        consume_numbers(r, 1, 3);
        close_stored(r);
        assert_string_equal(holds(f), "");
        sql(f->db, "DELETE FROM txbox.kafka_offset; INSERT INTO txbox.kafka_offset TABLE dump");
    }
}

static void a_cleared_count_is_not_waited_for_again(fixture *f)
{
    const char *topic = broker_new_topic(f->broker, 2), *consumer = new_subscriber(f, topic);
    send_records(f, topic, {1, 1, ORDERS, 2, 1});
    stored_reader *r = open_stored(f, consumer, topic);
    consume_numbers(r, 1, 1);
    close_stored(r);

    /* A barrier would wait for the first of these, which is never acked. */
    send_records(f, topic, {0, 2}, {1, 3, ORDERS, 2, 1});
    r = open_stored(f, consumer, topic);
    receive_stored(r);
    receive_stored(r);
}

static void two_growths_are_cleared_in_turn(fixture *f)
{
    const char *topic = broker_new_topic(f->broker, 6);
    send_records(f, topic, {1, 1}, {2, 2, ORDERS, 4, 2}, {5, 3, ORDERS, 6, 4});
    stored_reader *r = open_stored(f, new_subscriber(f, topic), topic);
    txbox_receipt of_0_1 = expect_id(r, 1);
    wait_for_holds(f, r, "2 5");
    txbox_source_ack(r->reader.source, of_0_1);
    txbox_receipt second = expect_id(r, 2);
    wait_for_holds(f, r, "5");
    txbox_source_ack(r->reader.source, second);
    expect_id(r, 3);
}

static void two_origins_do_not_wait_for_each_other(fixture *f)
{
    const char *topic = broker_new_topic(f->broker, 3);
    send_records(f, topic, {0, 3, ORDERS, 3, 2}, {1, 1, BILLING, 3, 2}, {1, 2, ORDERS}, {1, 4});
    stored_reader *r = open_stored(f, new_subscriber(f, topic), topic);
    consume_numbers(r, 1, 1);
    txbox_receipt older = expect_id(r, 2);
    consume_numbers(r, 4, 1);
    wait_for_holds(f, r, "0");
    txbox_source_ack(r->reader.source, older);
    expect_id(r, 3);
}

static void an_instance_waits_for_a_partition_of_another(fixture *f)
{
    const char *topic = broker_new_topic(f->broker, 2), *consumer = new_subscriber(f, topic);
    stored_reader *readers[] = {open_stored(f, consumer, topic), open_stored(f, consumer, topic)};
    wait_until((poll_stored(readers[0]), poll_stored(readers[1]),
                txbox_source_backlog(readers[0]->reader.source) == 0 &&
                    txbox_source_backlog(readers[1]->reader.source) == 0));
    send_records(f, topic, {0, 1, ORDERS}, {1, 2, ORDERS, 2, 1});
    txbox_delivery older;
    int owner = 0;
    wait_until((older = poll_stored(readers[owner = !owner])).message != NULL);
    assert_string_equal(older.message->id.data, "1");
    wait_for_holds(f, readers[!owner], "1");
    txbox_source_ack(readers[owner]->reader.source, older.receipt);
    sync_offsets(readers[owner]);
    expect_id(readers[!owner], 2);
}

static void a_count_that_the_topic_never_had_stops_nothing(fixture *f)
{
    const char *topic = broker_new_topic(f->broker, 1);
    send_records(f, topic, {0, 1, ORDERS, 900, 800});
    expect_id(open_stored(f, new_subscriber(f, topic), topic), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        kafka_test(a_moved_key_waits_for_its_old_partition_and_says_so),
        kafka_test(a_cleared_count_is_not_waited_for_again),
        kafka_test(two_growths_are_cleared_in_turn),
        kafka_test(two_origins_do_not_wait_for_each_other),
        kafka_test(an_instance_waits_for_a_partition_of_another),
        kafka_test(a_count_that_the_topic_never_had_stops_nothing),
    };
    return run_fixture_tests(tests);
}
