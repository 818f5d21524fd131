/* Offsets that are kept in the consumer's database, and what they show. */
#include "consumer/position/offsets.h"
#include "core/base/clock.h"
#include "tests/kafka/stored_reader.h"

#include <inttypes.h>
#include <librdkafka/rdkafka.h>

typedef struct {
    const char *topic, *consumer;
} scene;

/* One partition, with the numbers from 0. */
static scene with_records(fixture *f, int count)
{
    const char *topic = broker_new_topic(f->broker, 1);
    publish_numbers(f, topic, 0, count);
    return (scene){topic, new_subscriber(f, topic)};
}

static stored_reader *after_reading(fixture *f, scene s, int count)
{
    stored_reader *r = open_stored(f, s.consumer, s.topic);
    consume_numbers(r, 0, count);
    sync_offsets(r);
    return r;
}

static void wait_for_lag(fixture *f, stored_reader *r, scene s, int64_t lag)
{
    wait_until((idle(&r->reader, 50), broker_backlog(f->broker, s.consumer, s.topic) == lag));
}

static void the_position_is_saved_first_and_passes_only_what_is_acked(fixture *f)
{
    scene s = with_records(f, 3);
    stored_reader *r = open_stored(f, s.consumer, s.topic);
    wait_until((try_receive(&r->reader, 20), txbox_offsets_are_due(r->reader.source)));
    assert_null(try_receive(&r->reader, 200).message);

    txbox_receipt first = receive_stored(r).receipt;
    assert_string_equal(stored_position(f, 0), "0/0");
    consume_numbers(r, 1, 2);
    sync_offsets(r);
    assert_string_equal(stored_position(f, 0), "0/0");
    txbox_source_ack(r->reader.source, first);

    txbox_offsets_queue(r->reader.source, r->db, r->owner);
    txbox_db_disconnect(r->db);
    txbox_offsets_take(r->reader.source, NULL);
    must(txbox_db_connect(r->db, &err));
    wait_for_position(f, r, 0, "0/3");
    assert_false(txbox_offsets_have_moved(r->reader.source));
    wait_for_lag(f, r, s, 0);
}

static void a_restored_database_decides_over_the_group(fixture *f)
{
    scene s = with_records(f, 5);
    stored_reader *r = after_reading(f, s, 2);
    sql(f->db, "CREATE TABLE dump AS TABLE txbox.kafka_offset");
    consume_numbers(r, 2, 3);
    sync_offsets(r);
    wait_for_lag(f, r, s, 0);
    close_stored(r);

    sql(f->db, "DELETE FROM txbox.kafka_offset; INSERT INTO txbox.kafka_offset TABLE dump");
    r = open_stored(f, s.consumer, s.topic);
    consume_numbers(r, 2, 3);
    close_stored(r);

    sql(f->db, "DELETE FROM txbox.kafka_offset");
    consume_numbers(open_stored(f, s.consumer, s.topic), 0, 5);
}

static void read_by_group(fixture *f, scene s, int count)
{
    reader *old = open_reader(settings_for(f, NULL), s.consumer, s.topic);
    for (int i = 0; i < count; i++)
        txbox_source_ack(old->source, expect(old, i));
    close_reader(old);
}

static void the_offsets_of_another_framework_are_adopted(fixture *f)
{
    scene s = with_records(f, 5);
    read_by_group(f, s, 3);
    consume_numbers(open_stored(f, s.consumer, s.topic), 3, 2);
}

static void nothing_is_adopted_after_a_reset(fixture *f)
{
    scene s = with_records(f, 5);
    read_by_group(f, s, 3);
    sql(f->db, "UPDATE txbox.subscription SET start_at = '-infinity'");
    consume_numbers(open_stored(f, s.consumer, s.topic), 0, 5);
}

static void save(fixture *f, int version, int offset)
{
    sql(f->db,
        "SELECT txbox.sync_offsets(owner, jsonb_build_array(to_jsonb(stored) || "
        "'{\"topic_version\": %d, \"next_offset\": %d}')) FROM txbox.kafka_offset stored",
        version, offset);
}

static void a_stale_owner_takes_no_position_back(fixture *f)
{
    stored_reader *r = after_reading(f, with_records(f, 5), 1);
    save(f, 0, 4);
    consume_numbers(r, 1, 1);
    sync_offsets(r);
    assert_string_equal(stored_position(f, 0), "0/4");
    save(f, 1, 2);
    consume_numbers(r, 2, 3);
    sync_offsets(r);
    assert_string_equal(stored_position(f, 0), "1/2");
}

static void a_start_in_time_passes_over_a_backlog_that_is_sent_later(fixture *f)
{
    scene s = with_records(f, 3);
    int64_t start_ms = txbox_wall_us() / 1000 + 1;
    sql(f->db, "UPDATE txbox.subscription SET start_at = to_timestamp(%" PRId64 " / 1000.0)",
        start_ms);
    wait_until(txbox_wall_us() / 1000 > start_ms);
    publish_numbers(f, s.topic, 3, 1);
    broker_publish(f->broker, .topic = s.topic, .id = "old", .body = "body",
                   .headers = LIST("txbox-published-at", textf("%" PRId64, start_ms - 1)));
    publish_numbers(f, s.topic, 4, 1);
    consume_numbers(open_stored(f, s.consumer, s.topic), 3, 2);
}

static void a_new_partition_is_read_from_0_whatever_the_start(fixture *f)
{
    scene s = with_records(f, 3);
    sql(f->db, "UPDATE txbox.subscription SET start_at = now() + interval '1 hour'");
    stored_reader *r = open_stored(f, s.consumer, s.topic);
    wait_for_position(f, r, 0, "0/3");
    kafka_grow_topic(f->broker, s.topic, 2);
    broker_publish(f->broker, .topic = s.topic, .id = "7", .body = "body", .to_partition = true,
                   .partition = 1);
    consume_numbers(r, 7, 1);
}

static void a_paused_partition_holds_back_no_other(fixture *f)
{
    const char *topic = broker_new_topic(f->broker, 2);
    stored_reader *r = open_stored(f, new_subscriber(f, topic), topic);
    for (int i = 0; i < 5; i++)
        broker_publish(f->broker, .topic = topic, .id = textf("%d", i), .body = "body",
                       .to_partition = true);
    txbox_receipt receipt = receive_stored(r).receipt;
    txbox_source_pause(r->reader.source, receipt, true);
    for (int i = 0; i < 2; i++) {
        broker_publish(f->broker, .topic = topic, .id = textf("%d", 5 + i), .body = "body",
                       .to_partition = true);
        broker_publish(f->broker, .topic = topic, .id = textf("%d", 100 + i), .body = "body",
                       .to_partition = true, .partition = 1);
        consume_numbers(r, 100 + i, 1);
    }
    txbox_source_pause(r->reader.source, receipt, false);
    consume_numbers(r, 1, 6);
}

static void a_loss_is_told_until_it_is_acked(fixture *f)
{
    scene s = with_records(f, 5);
    close_stored(after_reading(f, s, 1));
    kafka_delete_records(f->broker, s.topic, 0, 3);
    for (int i = 0; i < 2; i++) {
        stored_reader *r = open_stored(f, s.consumer, s.topic);
        txbox_receipt notice = expect_notice(r, TXBOX_NOTICE_LOSS);
        consume_numbers(r, 3, 2);
        if (i == 1)
            txbox_source_ack(r->reader.source, notice);
        close_stored(r);
        assert_string_equal(stored_position(f, 0), i == 1 ? "0/5" : "0/1");
    }
}

static void a_loss_while_running_comes_in_its_place(fixture *f)
{
    scene s = with_records(f, 2);
    stored_reader *r = open_stored(f, s.consumer, s.topic);
    txbox_receipt receipt = receive_stored(r).receipt;
    txbox_source_pause(r->reader.source, receipt, true);
    idle(&r->reader, 50);
    publish_numbers(f, s.topic, 2, 4);
    kafka_delete_records(f->broker, s.topic, 0, 5);
    txbox_source_pause(r->reader.source, receipt, false);
    consume_numbers(r, 1, 1);
    expect_notice(r, TXBOX_NOTICE_LOSS);
    consume_numbers(r, 5, 1);
}

static void a_loss_needs_no_offsets_of_the_group(fixture *f)
{
    scene s = with_records(f, 5);
    close_stored(after_reading(f, s, 1));
    kafka_delete_records(f->broker, s.topic, 0, 5);
    const char *other_group = broker_new_consumer(f->broker);
    sql(f->db, "UPDATE txbox.owner SET name = '%s' WHERE name = '%s'", other_group, s.consumer);
    expect_notice(open_stored(f, other_group, s.topic), TXBOX_NOTICE_LOSS);
}

/* Each record is followed by its transaction's marker. */
static void publish_in_transactions(fixture *f, const char *topic, int first, int count)
{
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set(conf, "bootstrap.servers", url_hosts(f->broker->url), NULL, 0);
    rd_kafka_conf_set(conf, "transactional.id", topic, NULL, 0);
    rd_kafka_conf_set(conf, "log_level", "0", NULL, 0);
    rd_kafka_t *producer = rd_kafka_new(RD_KAFKA_PRODUCER, conf, NULL, 0);
    assert_null(rd_kafka_init_transactions(producer, WAIT_LIMIT_S * 1000));
    for (int i = first; i < first + count; i++) {
        assert_null(rd_kafka_begin_transaction(producer));
        rd_kafka_producev(producer, RD_KAFKA_V_TOPIC(topic),
                          RD_KAFKA_V_HEADER("id", textf("%d", i), -1), RD_KAFKA_V_END);
        assert_null(rd_kafka_commit_transaction(producer, -1));
    }
    rd_kafka_destroy(producer);
}

static void deleted_markers_and_records_that_were_read_are_no_loss(fixture *f)
{
    scene s = with_records(f, 0);
    publish_in_transactions(f, s.topic, 0, 1);
    stored_reader *r = after_reading(f, s, 1);
    wait_for_position(f, r, 0, "0/2");
    close_stored(r);
    kafka_delete_records(f->broker, s.topic, 0, 2);
    publish_numbers(f, s.topic, 1, 1);
    consume_numbers(open_stored(f, s.consumer, s.topic), 1, 1);
}

static void a_late_start_is_told_until_it_is_acked(fixture *f)
{
    scene s = with_records(f, 5);
    kafka_delete_records(f->broker, s.topic, 0, 3);
    stored_reader *r = open_stored(f, s.consumer, s.topic);
    expect_notice(r, TXBOX_NOTICE_LATE_START);
    close_stored(r);
    r = open_stored(f, s.consumer, s.topic);
    txbox_source_ack(r->reader.source, expect_notice(r, TXBOX_NOTICE_LATE_START));
    consume_numbers(r, 3, 1);
    close_stored(r);
    kafka_delete_records(f->broker, s.topic, 0, 5);
    expect_notice(open_stored(f, s.consumer, s.topic), TXBOX_NOTICE_LOSS);
}

static void expect_new_topic(fixture *f, stored_reader *r, int version, int count)
{
    const char *before = stored_position(f, 0);
    txbox_receipt notice = expect_notice(r, TXBOX_NOTICE_NEW_TOPIC);
    consume_numbers(r, 100 * version, count);
    sync_offsets(r);
    assert_string_equal(stored_position(f, 0), before);
    txbox_source_ack(r->reader.source, notice);
    wait_for_position(f, r, 0, textf("%d/%d", version, count));
}

/* Fewer records than before, as many, and more. */
static const int new_lengths[] = {3, 3, 8};

static void a_topic_made_anew_while_stopped_is_read_from_its_start(fixture *f)
{
    scene s = with_records(f, 5);
    close_stored(after_reading(f, s, 5));
    for (int i = 0; i < 3; i++) {
        kafka_remake_topic(f->broker, s.topic, 1);
        publish_numbers(f, s.topic, 100 * (i + 1), new_lengths[i]);
        stored_reader *r = open_stored(f, s.consumer, s.topic);
        expect_new_topic(f, r, i + 1, new_lengths[i]);
        close_stored(r);
    }
    sql(f->db, "DELETE FROM txbox.kafka_offset");
    assert_int_equal(receive_stored(open_stored(f, s.consumer, s.topic)).topic_version, 3);
}

/* A rebalance in between may repeat what was not saved. */
static void finish_new_topic(fixture *f, stored_reader *r, int version, int count)
{
    int next = -1;
    for (int64_t began_ms = now_ms();
         strcmp(stored_position(f, 0), textf("%d/%d", version, count)) != 0;) {
        assert_true(now_ms() - began_ms < WAIT_LIMIT_S * 1000);
        txbox_delivery delivery = poll_stored(r);
        if (delivery.message == NULL)
            continue;
        assert_int_equal(delivery.topic_version, version);
        if (delivery.notice != TXBOX_NOTICE_NEW_TOPIC)
            assert_in_range(delivery.offset + 1, 1, next + 1);
        next = delivery.notice == TXBOX_NOTICE_NEW_TOPIC ? 0 : (int)delivery.offset + 1;
        txbox_source_ack(r->reader.source, delivery.receipt);
    }
    assert_int_equal(next, count);
}

static void a_topic_made_anew_while_running_is_read_from_its_start(fixture *f)
{
    scene s = with_records(f, 5);
    stored_reader *r = after_reading(f, s, 5);
    for (int i = 0; i < 4; i++) {
        int count = i < 3 ? new_lengths[i] : 10;
        kafka_remake_topic(f->broker, s.topic, i < 3 ? 1 : 2);
        for (int n = 0; n < count; n++)
            broker_send(f->broker, .topic = s.topic, .body = "body", .to_partition = true);
        broker_flush(f->broker);
        finish_new_topic(f, r, i + 1, count);
    }
}

static void a_new_topic_is_recognised_with_a_marker_in_the_anchors_place(fixture *f)
{
    scene s = with_records(f, 2);
    close_stored(after_reading(f, s, 2));
    kafka_remake_topic(f->broker, s.topic, 1);
    publish_in_transactions(f, s.topic, 100, 2);
    stored_reader *r = open_stored(f, s.consumer, s.topic);
    expect_notice(r, TXBOX_NOTICE_NEW_TOPIC);
    consume_numbers(r, 100, 2);
}

/* Kafka's cleaner looks for work only every 15 seconds, so a marker stands for the hole. */
static void a_hole_in_the_anchors_place_is_no_new_topic(fixture *f)
{
    scene s = with_records(f, 0);
    publish_in_transactions(f, s.topic, 0, 2);
    close_stored(after_reading(f, s, 1));
    sql(f->db, "UPDATE txbox.kafka_offset SET anchor_offset = 1");
    consume_numbers(open_stored(f, s.consumer, s.topic), 1, 1);
}

static void a_source_closes_after_its_topic_is_deleted(fixture *f)
{
    scene s = with_records(f, 3);
    stored_reader *r = after_reading(f, s, 3);
    broker_delete_topic(f->broker, s.topic);
    wait_until((poll_stored(r), r->revokes > 0));
    close_stored(r);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        kafka_test(the_position_is_saved_first_and_passes_only_what_is_acked),
        kafka_test(a_restored_database_decides_over_the_group),
        kafka_test(the_offsets_of_another_framework_are_adopted),
        kafka_test(nothing_is_adopted_after_a_reset),
        kafka_test(a_stale_owner_takes_no_position_back),
        kafka_test(a_start_in_time_passes_over_a_backlog_that_is_sent_later),
        kafka_test(a_new_partition_is_read_from_0_whatever_the_start),
        kafka_test(a_paused_partition_holds_back_no_other),
        kafka_test(a_loss_is_told_until_it_is_acked),
        kafka_test(a_loss_while_running_comes_in_its_place),
        kafka_test(a_loss_needs_no_offsets_of_the_group),
        kafka_test(deleted_markers_and_records_that_were_read_are_no_loss),
        kafka_test(a_late_start_is_told_until_it_is_acked),
        kafka_test(a_topic_made_anew_while_stopped_is_read_from_its_start),
        kafka_test(a_topic_made_anew_while_running_is_read_from_its_start),
        kafka_test(a_new_topic_is_recognised_with_a_marker_in_the_anchors_place),
        kafka_test(a_hole_in_the_anchors_place_is_no_new_topic),
        kafka_test(a_source_closes_after_its_topic_is_deleted),
    };
    return run_fixture_tests(tests);
}
