/* Parts of the topology are deleted under a running consumer. */
#include "core/broker/rabbitmq/topology.h"
#include "tests/rabbitmq/harness.h"

enum { KEYS = 12, NO_KEY = KEYS, DAMAGES_MAX = 8 };

/* A consumer with an exchange of its own, so that several can wait for their repairs at once. */
typedef struct {
    const char *exchange, *consumer;
    txbox_sink *sink;
    reader *reader;
    int shard_of[KEYS + 1];
} victim;

static amqp_bytes_t beside(const victim *v, const char *suffix)
{
    return amqp_cstring_bytes(textf("%s%s", v->consumer, suffix));
}

/* True if every key got through. Each that does must come by the shard that it always had. */
static bool delivers(victim *v)
{
    txbox_message *messages[KEYS + 1];
    for (int key = 0; key <= KEYS; key++)
        messages[key] =
            message_of("orders", key == NO_KEY ? NULL : textf("%d", key), textf("%d", key), "");
    idle(v->reader, 10);
    const txbox_report *reports = send_all(v->sink, messages, KEYS + 1);
    int stored = 0;
    for (int key = 0; key <= KEYS; key++)
        stored += reports[key].verdict == TXBOX_SENT_STORED;
    for (int i = 0; i < stored; i++) {
        txbox_delivery delivery = receive(v->reader);
        int *shard = &v->shard_of[strtol(delivery.message->id.data, NULL, 10)];
        if (*shard != 0)
            assert_int_equal(delivery.receipt.stream, *shard);
        *shard = (int)delivery.receipt.stream;
        txbox_source_ack(v->reader->source, delivery.receipt);
    }
    return stored == KEYS + 1;
}

static victim *new_victim(fixture *f, const char *shards)
{
    f->broker = broker_open(f->broker->url);
    const txbox_settings *settings = settings_for(f, LIST("rabbitmq.shards", shards));
    victim *v = test_memory(sizeof *v);
    *v = (victim){f->broker->exchange, new_sharded_consumer(f), open_sink(settings)};
    v->reader = open_reader(settings, v->consumer, "orders");
    assert_true(delivers(v));
    return v;
}

static bool all_deliver(victim *const *victims)
{
    bool all = true;
    for (; *victims != NULL; victims++)
        all &= delivers(*victims);
    return all;
}

static void deleted_exchanges_and_bindings_come_back(fixture *f)
{
    amqp_connection_state_t client = plain_client(f);
    amqp_bytes_t orders = amqp_cstring_bytes("orders");
    victim *victims[DAMAGES_MAX] = {0}, **next = victims;

    victim *v = *next++ = new_victim(f, "1");
    assert_non_null(amqp_queue_unbind(client, 1, beside(v, ""), amqp_cstring_bytes(v->exchange),
                                      orders, amqp_empty_table));

    /* The sink declares the exchange again first, with no bindings. */
    v = *next++ = new_victim(f, "1");
    assert_non_null(amqp_exchange_delete(client, 1, amqp_cstring_bytes(v->exchange), false));

    v = *next++ = new_victim(f, "2");
    assert_non_null(amqp_exchange_unbind(client, 1, beside(v, ".shards"),
                                         amqp_cstring_bytes(v->exchange), orders,
                                         amqp_empty_table));

    for (const char *const *suffix = LIST(".shards", ".unslotted"); *suffix != NULL; suffix++) {
        v = *next++ = new_victim(f, "2");
        assert_non_null(amqp_exchange_delete(client, 1, beside(v, *suffix), false));
    }
    wait_until(all_deliver(victims));
}

static void the_dead_end_comes_back_to_guard_a_missing_shard(fixture *f)
{
    victim *v = new_victim(f, "4");
    assert_non_null(amqp_exchange_delete(plain_client(f), 1, beside(v, ".slotted"), false));
    wait_until(delivers(v) && exchange_exists(f, textf("%s.slotted", v->consumer)));
    wait_until(delivers(v));
    close_reader(v->reader);
    delete_queue(f, txbox_topology_shard(v->consumer, 2).text);
    assert_verdict(send_one(v->sink, message_of("orders", "order-42", "1", "")), TXBOX_SENT_BLOCKED,
                   "unroutable");
}

static void a_deleted_shard_or_roster_is_noticed_by_an_instance_that_stands_by_too(fixture *f)
{
    const txbox_settings *settings = settings_for(f, LIST("rabbitmq.shards", "2"));
    const char *consumer = new_sharded_consumer(f);
    for (const char *const *suffix = LIST(".01", ".instances"); *suffix != NULL; suffix++) {
        reader *readers[] = {open_reader(settings, consumer, "orders"),
                             open_reader(settings, consumer, "orders")};
        delete_queue(f, textf("%s%s", consumer, *suffix));
        for (size_t i = 0; i < 2; i++) {
            assert_int_equal(txbox_source_poll(readers[i]->source, WAIT_LIMIT_S * 1000000, NULL, 0,
                                               &(size_t){0}, &(txbox_error){0}),
                             TXBOX_UNAVAILABLE);
            close_reader(readers[i]);
        }
    }
}

static void a_sink_declares_a_deleted_exchange_that_another_had_made(fixture *f)
{
    amqp_connection_state_t client = plain_client(f);
    amqp_bytes_t exchange = amqp_cstring_bytes(f->broker->exchange);
    assert_non_null(amqp_exchange_declare(client, 1, exchange, amqp_cstring_bytes("direct"), false,
                                          true, false, false, amqp_empty_table));
    txbox_sink *sink = open_sink(settings_for(f, NULL));
    assert_non_null(amqp_exchange_delete(client, 1, exchange, false));
    txbox_message *order = message_of("orders", "a", "1", "");
    assert_verdict(send_one(sink, order), TXBOX_SENT_BLOCKED, "missing_exchange");
    assert_verdict(send_one(sink, order), TXBOX_SENT_BLOCKED, "unroutable");
}

static void nothing_is_repaired_by_a_source_that_is_told_not_to(fixture *f)
{
    const char *queue = broker_new_consumer(f->broker), *exchange = f->broker->exchange;
    declare_queue(f, queue, "orders", amqp_empty_table);
    reader *r = open_reader(settings_for(f, LIST("rabbitmq.declare", "false")), queue, "orders");
    reader *standby = open_reader(settings_for(f, NULL), broker_new_consumer(f->broker), "orders");
    txbox_source_set_repairing(standby->source, false);
    victim *v = new_victim(f, "1");
    amqp_connection_state_t client = plain_client(f);
    assert_non_null(amqp_exchange_delete(client, 1, amqp_cstring_bytes(exchange), false));
    assert_non_null(amqp_exchange_delete(client, 1, amqp_cstring_bytes(v->exchange), false));
    wait_until((idle(r, 10), idle(standby, 10), delivers(v)));
    assert_false(exchange_exists(f, exchange));
}

/* With a name so long that the exchanges beside it must be shortened. */
static void a_deleted_record_of_the_holder_is_made_again(fixture *f)
{
    const char *queue = textf("%.255s", textf("%s%s", unique_name("queue"), filler(255)));
    const txbox_settings *settings = settings_for(f, NULL);
    txbox_error err;
    reader *r = open_as_holder(settings, queue, "first", &err);
    assert_non_null(r);
    const char *record = textf("%s", txbox_topology_beside(queue, 220, ".holder").text);
    assert_true(exchange_exists(f, record));
    amqp_exchange_delete(plain_client(f), 1, amqp_cstring_bytes(record), false);
    assert_int_equal(
        txbox_source_poll(r->source, WAIT_LIMIT_S * 1000000, NULL, 0, &(size_t){0}, &err),
        TXBOX_UNAVAILABLE);

    assert_non_null(open_as_holder(settings, queue, "first", &err));
    assert_null(open_as_holder(settings, queue, "second", &err));
    delete_queue(f, queue);
    assert_contains(err.text, "belongs to database first on db1:5432,");
    assert_contains(err.text, "TAKE_OVER=second");
    assert_false(exchange_exists(f, record));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        test_with(deleted_exchanges_and_bindings_come_back, RABBITMQ),
        test_with(the_dead_end_comes_back_to_guard_a_missing_shard, RABBITMQ),
        test_with(a_deleted_shard_or_roster_is_noticed_by_an_instance_that_stands_by_too, RABBITMQ),
        test_with(a_sink_declares_a_deleted_exchange_that_another_had_made, RABBITMQ),
        test_with(nothing_is_repaired_by_a_source_that_is_told_not_to, RABBITMQ),
        test_with(a_deleted_record_of_the_holder_is_made_again, RABBITMQ),
    };
    return run_fixture_tests(tests);
}
