/* The stamps of Kafka records, and a topic whose count of partitions changes. */
#include "core/broker/stamp.h"
#include "flow.h"

#include <inttypes.h>
#include <librdkafka/rdkafka.h>

enum { KEYS = 50, PARTITIONS_MAX = 8 };

typedef struct {
    const test_message *message;
    txbox_stamp stamp;
} record;

typedef struct {
    record *items;
    int64_t count;
} records;

/* It looks at the topic's metadata every second. */
static test_process *start_alert_relay(fixture *f)
{
    return start_txbox(f, "relay", "--instance-name", "r", "--relay-lease", "2s",
                       "--broker-timeout", "3s");
}

/* All that the topic has. Each record must be stamped for its partition, above the last. */
static records read_stamped(fixture *f, const char *topic)
{
    records all = {.count = broker_count(f->broker, topic)};
    all.items = test_memory((size_t)all.count * sizeof *all.items);
    int64_t last[PARTITIONS_MAX] = {0}, origin = sql_int(f->db, "SELECT id FROM txbox.origin");
    for (record *r = all.items; r < all.items + all.count; r++) {
        r->message = broker_read(f->broker, topic);
        const char *header = message_header(r->message, TXBOX_STAMP_HEADER);
        assert_non_null(header);
        int partition = r->message->partition;
        r->stamp = txbox_stamp_parse(txbox_bytes_of(header),
                                     txbox_stamp_check(txbox_bytes_of(topic), partition));
        assert_int_equal(r->stamp.origin, origin);
        assert_true(r->stamp.number > last[partition]);
        last[partition] = r->stamp.number;
    }
    return all;
}

/* Applies the records as a consumer does: all of the old count, and then all of the new. */
static records expect_growth(fixture *f, const flow *stream, int64_t first, int before, int after)
{
    records all = read_stamped(f, stream->topic);
    int64_t next[KEYS], applied = 0;
    for (int64_t number = first; number < first + KEYS; number++)
        next[number % KEYS] = number;
    for (int pass = 0; pass < 2; pass++) {
        bool has_grown[PARTITIONS_MAX] = {0};
        int64_t applied_before = applied;
        for (const record *r = all.items; r < all.items + all.count; r++) {
            bool is_new = r->stamp.partitions != 0;
            assert_true(is_new || !has_grown[r->message->partition]);
            has_grown[r->message->partition] = is_new;
            if (is_new != (pass == 1))
                continue;
            assert_int_equal(r->stamp.partitions, is_new ? after : 0);
            assert_int_equal(r->stamp.old_partitions, is_new ? before : 0);
            const char *key = r->message->key;
            assert_int_equal(r->message->partition,
                             rd_kafka_msg_partitioner_murmur2(NULL, key, strlen(key),
                                                              is_new ? after : before, NULL, NULL));
            int64_t number = strtoll(r->message->body, NULL, 10), *due = &next[number % KEYS];
            if (number > *due)
                fail_test("%" PRId64 " would be applied before %" PRId64, number, *due);
            applied += number == *due;
            *due += number == *due ? KEYS : 0;
        }
        assert_true(applied > applied_before);
    }
    assert_int_equal(applied, stream->published - first);
    return all;
}

static const char *saved_counts(fixture *f)
{
    return sql_text(f->db, "SELECT coalesce(max(counts::text), '') FROM txbox.partition_count");
}

static void send_some(fixture *f, flow *stream)
{
    flow_publish(stream, f->db, 200);
    wait_until_passed(f);
    wait_for_parked(f, "%", 0);
}

static void publish_until_counts_are(fixture *f, flow *stream, const char *counts)
{
    wait_until((flow_publish(stream, f->db, 200), strcmp(saved_counts(f), counts) == 0));
}

static flow *begin_on(fixture *f, int partitions, test_process **relay)
{
    flow *stream = flow_on(f->broker, broker_new_topic(f->broker, partitions), KEYS);
    *relay = start_alert_relay(f);
    send_some(f, stream);
    assert_string_equal(saved_counts(f), textf("{%d}", partitions));
    return stream;
}

/* The refusal moves the topic to the careful lane. */
static void every_record_is_stamped_in_both_lanes_with_a_key_or_without(fixture *f)
{
    const char *topic = unique_name("stamped");
    broker_create_topic(f->broker, topic, 3, LIST("max.message.bytes", "20000"));
    test_process *relay = start_relay(f, "r");
    const char *const publish = "SELECT count(txbox.publish('%s', nullif(n %% 5, 0)::text, 'x')) "
                                "FROM generate_series(1, 40) n";
    sql(f->db, publish, topic);
    wait_until_passed(f);
    assert_int_equal(broker_count(f->broker, topic), 40);
    sql(f->db, "SELECT txbox.publish('%s', 'large', repeat('x', 30000))", topic);
    wait_for_parked(f, "dead", 1);
    sql(f->db, publish, topic);
    wait_until_passed(f);
    assert_int_equal(process_stop(relay), 0);

    records all = read_stamped(f, topic);
    assert_int_equal(all.count, 80);
    int64_t last[PARTITIONS_MAX] = {0};
    for (const record *r = all.items; r < all.items + all.count; r++)
        last[r->message->partition] = r->stamp.number;
    for (int partition = 0; partition < 3; partition++)
        assert_int_equal(sql_int(f->db,
                                 "SELECT coalesce(max(confirmed), 0) FROM txbox.stream "
                                 "WHERE stream = %d",
                                 partition),
                         last[partition]);
}

static void a_busy_relay_finishes_the_old_count_before_it_uses_the_new(fixture *f)
{
    test_process *relay;
    flow *stream = begin_on(f, 2, &relay);
    kafka_grow_topic(f->broker, stream->topic, 6);
    publish_until_counts_are(f, stream, "{2,6}");
    send_some(f, stream);
    assert_int_equal(process_stop(relay), 0);
    expect_growth(f, stream, 0, 2, 6);
}

static void a_relay_that_starts_after_a_growth_stamps_it(fixture *f)
{
    test_process *relay;
    flow *stream = begin_on(f, 2, &relay);
    assert_int_equal(process_stop(relay), 0);
    kafka_grow_topic(f->broker, stream->topic, 5);
    for (int term = 0; term < 2; term++) {
        relay = start_alert_relay(f);
        send_some(f, stream);
        assert_int_equal(process_stop(relay), 0);
    }
    assert_string_equal(saved_counts(f), "{2,5}");
    expect_growth(f, stream, 0, 2, 5);
}

/* The lock stops the relay as it saves the count. The second kill comes just after the save. */
static void a_relay_killed_during_a_growth_reorders_nothing(fixture *f)
{
    test_process *relay;
    flow *stream = begin_on(f, 2, &relay);
    test_db *locker = db_connect(f->db->url);
    sql(locker, "BEGIN; LOCK txbox.partition_count IN SHARE MODE");
    kafka_grow_topic(f->broker, stream->topic, 6);
    wait_until((flow_publish(stream, f->db, 200),
                sql_int(f->db, "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = "
                               "'txbox.partition_count'::regclass AND database = (SELECT oid FROM "
                               "pg_database WHERE datname = current_database())") > 0));
    process_kill(relay);
    int64_t unsaved_until = broker_count(f->broker, stream->topic);
    int64_t killed_us = sql_int(f->db, "SELECT (extract(epoch FROM now()) * 1000000)::bigint");
    sql(locker, "ROLLBACK");

    relay = start_alert_relay(f);
    flow_publish(stream, f->db, 5000);
    wait_until(broker_count(f->broker, stream->topic) > unsaved_until);
    process_kill(relay);
    assert_string_equal(saved_counts(f), "{2,6}");
    relay = start_alert_relay(f);
    send_some(f, stream);
    assert_int_equal(process_stop(relay), 0);
    records all = expect_growth(f, stream, 0, 2, 6);
    /* A term's first run begins at the time. So the first relay never used the unsaved count. */
    for (const record *r = all.items; r < all.items + all.count; r++)
        assert_true(r->stamp.partitions == 0 || r->stamp.run > killed_us);
}

static void a_topic_made_anew_with_fewer_partitions_works_and_can_grow(fixture *f)
{
    test_process *relay;
    flow *stream = begin_on(f, 6, &relay);
    int64_t first = stream->published;
    broker_delete_topic(f->broker, stream->topic);
    flow_publish(stream, f->db, 200);
    wait_for_parked(f, "%", 200);
    broker_create_topic(f->broker, stream->topic, 2, NULL);
    send_some(f, stream);
    assert_string_equal(saved_counts(f), "{6,2}");

    kafka_grow_topic(f->broker, stream->topic, 3);
    publish_until_counts_are(f, stream, "{6,2,3}");
    send_some(f, stream);
    assert_int_equal(process_stop(relay), 0);
    expect_growth(f, stream, first, 2, 3);
}

/* To the relay, a broker with stale metadata looks the same as this saved growth. */
static void nothing_is_sent_under_a_smaller_count_that_does_not_last(fixture *f)
{
    test_process *relay;
    flow *stream = begin_on(f, 2, &relay);
    assert_int_equal(process_stop(relay), 0);
    int64_t sent = broker_count(f->broker, stream->topic);
    sql(f->db, "UPDATE txbox.partition_count SET counts = '{2,6}'");
    flow_publish(stream, f->db, 200);
    relay = start_relay(f, "r");
    process_wait_for_log(relay, "fewer_partitions");
    assert_int_equal(broker_count(f->broker, stream->topic), sent);

    kafka_grow_topic(f->broker, stream->topic, 6);
    send_some(f, stream);
    assert_int_equal(process_stop(relay), 0);
    assert_string_equal(saved_counts(f), "{2,6}");
    expect_growth(f, stream, 0, 2, 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        kafka_test(every_record_is_stamped_in_both_lanes_with_a_key_or_without),
        kafka_test(a_busy_relay_finishes_the_old_count_before_it_uses_the_new),
        kafka_test(a_relay_that_starts_after_a_growth_stamps_it),
        kafka_test(a_relay_killed_during_a_growth_reorders_nothing),
        kafka_test(a_topic_made_anew_with_fewer_partitions_works_and_can_grow),
        kafka_test(nothing_is_sent_under_a_smaller_count_that_does_not_last),
    };
    return run_fixture_tests(tests);
}
