#include "core/base/log.h"
#include "core/base/metrics.h"
#include "core/broker/kafka/offsets.h"
#include "tests/broker/harness.h"

#include <librdkafka/rdkafka.h>
#include <stdatomic.h>

static void the_offset_to_commit_is_the_oldest_unacked(fixture *f)
{
    (void)f;
    enum { COUNT = 2000 };
    for (unsigned seed = 1; seed <= 20; seed++) {
        unsigned dice = seed;
        int64_t *offset_of = test_memory((COUNT + 1) * sizeof *offset_of);
        bool *acked = test_memory(COUNT + 1);
        txbox_kafka_offsets offsets = TXBOX_KAFKA_OFFSETS_INIT;
        for (int delivered = 0, oldest = 0; oldest < COUNT;) {
            if (delivered == oldest || (delivered < COUNT && rand_r(&dice) % 3 == 0)) {
                offset_of[delivered] += rand_r(&dice) % 3;
                offset_of[delivered + 1] = offset_of[delivered] + 1;
                assert_int_equal(txbox_kafka_offsets_deliver(&offsets, offset_of[delivered]),
                                 delivered);
                delivered++;
            } else {
                int ticket = oldest - 1 + rand_r(&dice) % (abs(delivered - oldest) + 2);
                txbox_kafka_offsets_ack(&offsets, ticket);
                if (ticket >= 0 && ticket < delivered)
                    acked[ticket] = true;
            }
            while (acked[oldest])
                oldest++;
            if (txbox_kafka_offsets_resume_at(&offsets) != offset_of[oldest])
                fail_test("seed %u, ticket %d", seed, oldest);
        }
        txbox_kafka_offsets_free(&offsets);
    }
}

typedef struct {
    reader reader;
    txbox_receipt unfinished[2];
    int revokes;
} member;

static void finish_one(void *user)
{
    member *m = user;
    if (m->revokes++ == 0)
        txbox_source_ack(m->reader.source, m->unfinished[0]);
}

static void close_member(void *m)
{
    close_reader(m);
}

static void a_rebalance_keeps_acks_made_in_time_and_ignores_late_ones(fixture *f)
{
    const txbox_settings *settings = settings_for(f, NULL);
    const char *topic = broker_new_topic(f->broker, 1), *group = broker_new_consumer(f->broker);
    broker_publish(f->broker, .topic = topic, .id = "finished", .body = "body");
    broker_publish(f->broker, .topic = topic, .id = "unfinished", .body = "body");
    member *first = test_memory(sizeof *first);
    txbox_subscription subscription = {group, &topic, 1, .on_revoke = finish_one, .user = first};
    must(txbox_source_open(&first->reader.source, settings, &subscription, &err));
    defer(close_member, first);
    for (size_t i = 0; i < 2; i++)
        first->unfinished[i] = receive(&first->reader).receipt;

    /* Neither has room, and the rebalance happens all the same. */
    reader *second = open_reader(settings, group, topic);
    wait_until((idle(second, 10), idle(&first->reader, 10), first->revokes > 0));
    txbox_source_ack(first->reader.source, first->unfinished[1]);
    idle(&first->reader, 300);
    close_reader(&first->reader);
    assert_string_equal(receive(second).message->id.data, "unfinished");
}

static void acks_are_committed_while_it_runs(fixture *f)
{
    const char *topic = broker_new_topic(f->broker, 3), *group = broker_new_consumer(f->broker);
    for (int i = 0; i < 30; i++)
        broker_send(f->broker, .topic = topic, .key = textf("%d", i), .body = "body");
    broker_flush(f->broker);
    reader *r = open_reader(settings_for(f, NULL), group, topic);
    for (int i = 0; i < 30; i++)
        txbox_source_ack(r->source, receive(r).receipt);
    wait_until((idle(r, 10), broker_backlog(f->broker, group, topic) == 0));
}

static atomic_int losses_logged;

static void count_losses(txbox_log_level level, const char *line, void *user)
{
    (void)user;
    losses_logged += level == TXBOX_LOG_ERROR && strstr(line, "kafka.records_lost") != NULL;
}

static void delete_records(fixture *f, const char *topic, int64_t before)
{
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set(conf, "bootstrap.servers", url_hosts(f->broker->url), NULL, 0);
    rd_kafka_t *client = rd_kafka_new(RD_KAFKA_PRODUCER, conf, NULL, 0);
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(list, topic, 0)->offset = before;
    rd_kafka_DeleteRecords_t *request = rd_kafka_DeleteRecords_new(list);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(client);
    rd_kafka_DeleteRecords(client, &request, 1, NULL, queue);
    rd_kafka_event_destroy(rd_kafka_queue_poll(queue, PATIENCE_S * 1000));
    rd_kafka_queue_destroy(queue);
    rd_kafka_DeleteRecords_destroy(request);
    rd_kafka_topic_partition_list_destroy(list);
    rd_kafka_destroy(client);
}

static void records_deleted_before_they_were_read_are_an_error_in_the_log(fixture *f)
{
    txbox_log_to(count_losses, NULL);
    const char *topic = broker_new_topic(f->broker, 1), *group = broker_new_consumer(f->broker);
    for (int i = 0; i < 5; i++)
        broker_publish(f->broker, .topic = topic, .body = "body");
    reader *r = open_reader(settings_for(f, NULL), group, topic);
    txbox_source_ack(r->source, receive(r).receipt);
    close_reader(r);
    assert_int_equal(losses_logged, 0);

    delete_records(f, topic, 3);
    assert_int_equal(receive(open_reader(settings_for(f, NULL), group, topic)).offset, 3);
    assert_int_equal(losses_logged, 1);
    txbox_buffer metrics = {0};
    txbox_metrics_print(&metrics);
    assert_contains(metrics.data, textf("kafka_offset_resets_total{consumer=\"%s\"} 1\n", group));
    txbox_buffer_free(&metrics);
}

static void a_topic_is_never_a_pattern(fixture *f)
{
    assert_int_equal(reader_refusal(settings_for(f, NULL), "group", "^.*").code, TXBOX_INVALID);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plain_test(the_offset_to_commit_is_the_oldest_unacked),
        test_with(a_rebalance_keeps_acks_made_in_time_and_ignores_late_ones, KAFKA),
        test_with(acks_are_committed_while_it_runs, KAFKA),
        test_with(records_deleted_before_they_were_read_are_an_error_in_the_log, KAFKA),
        test_with(a_topic_is_never_a_pattern, KAFKA),
    };
    return run_fixture_tests(tests);
}
