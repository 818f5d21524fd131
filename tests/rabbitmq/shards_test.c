#include "core/broker/rabbitmq/topology.h"
#include "tests/rabbitmq/harness.h"

enum { SHARDS = 4, KEYS = 40, NO_KEY = KEYS, INSTANCES_MAX = 4 };

/* Instances of one consumer, and the table that they would share. */
typedef struct {
    const txbox_settings *settings;
    const char *consumer;
    txbox_sink *sink;
    reader *instances[INSTANCES_MAX];
    int count;
    int sent[KEYS + 1], applied[KEYS + 1];
    int shard_of[KEYS + 1]; /* from 1 */
    int owner_of[SHARDS + 1];
} group;

static void join(group *g)
{
    g->instances[g->count++] = open_reader(g->settings, g->consumer, "orders");
}

static group *new_group(fixture *f)
{
    group *g = test_memory(sizeof *g);
    g->settings = settings_for(f, LIST("rabbitmq.shards", "4"));
    g->consumer = new_sharded_consumer(f);
    g->sink = open_sink(g->settings);
    join(g);
    return g;
}

static void send_round(group *g)
{
    txbox_message *messages[KEYS + 1];
    for (int key = 0; key <= KEYS; key++)
        messages[key] = message_of("orders", key == NO_KEY ? NULL : textf("%d", key), "id",
                                   textf("%d", ++g->sent[key]));
    const txbox_report *reports = send_all(g->sink, messages, KEYS + 1);
    for (int key = 0; key <= KEYS; key++)
        assert_int_equal(reports[key].verdict, TXBOX_SENT_STORED);
}

/* A repeat is allowed; a gap, or a key on two shards, is not. */
static void apply(group *g, int instance, txbox_delivery delivery)
{
    const txbox_message *msg = delivery.message;
    int key = msg->key.data != NULL ? (int)strtol(msg->key.data, NULL, 10) : NO_KEY;
    int number = (int)strtol(msg->payload.data, NULL, 10), shard = (int)delivery.receipt.stream;
    assert_in_range(number, 1, g->applied[key] + 1);
    g->applied[key] += number > g->applied[key];
    if (g->shard_of[key] != 0)
        assert_int_equal(shard, g->shard_of[key]);
    g->shard_of[key] = shard;
    g->owner_of[shard] = instance;
    txbox_source_ack(g->instances[instance]->source, delivery.receipt);
}

static bool work(group *g)
{
    for (int i = 0; i < g->count; i++) {
        for (txbox_delivery d; g->instances[i]->source != NULL &&
                               (d = try_receive(g->instances[i], 0)).message != NULL;)
            apply(g, i, d);
    }
    return memcmp(g->sent, g->applied, sizeof g->sent) == 0;
}

/* Sends, and works without waiting for it, so that shards change hands with messages under way. */
static int most_held(group *g)
{
    send_round(g);
    work(g);
    int held[INSTANCES_MAX] = {0}, most = 0;
    for (int shard = 1; shard <= SHARDS; shard++) {
        int owner = g->owner_of[shard];
        if (g->instances[owner]->source == NULL)
            return SHARDS + 1;
        most = ++held[owner] > most ? held[owner] : most;
    }
    return most;
}

static void shards_spread_over_instances_and_outlive_them(fixture *f)
{
    group *g = new_group(f);
    join(g);
    wait_until(most_held(g) == 2);
    join(g);
    join(g);
    wait_until(most_held(g) == 1);

    /* These go with deliveries that they have not acked. */
    send_round(g);
    for (int i = 0; i < 2; i++) {
        receive(g->instances[i]);
        close_reader(g->instances[i]);
    }
    wait_until(most_held(g) == 2);
    wait_until(work(g));
}

static void a_shard_is_not_given_up_while_a_delivery_is_being_handled(fixture *f)
{
    group *g = new_group(f);
    send_round(g);
    txbox_delivery held[KEYS + 1];
    for (int i = 0; i <= KEYS; i++)
        held[i] = receive(g->instances[0]);
    join(g);
    idle(g->instances[0], 2500); /* twice the time that it takes to notice */
    assert_null(try_receive(g->instances[1], 100).message);

    for (int i = 0; i <= KEYS; i++)
        apply(g, 0, held[i]);
    wait_until(most_held(g) == 2);
}

static void a_changed_shard_count_is_refused_and_changes_nothing(fixture *f)
{
    group *g = new_group(f);
    send_round(g);
    wait_until(work(g));
    for (const char *const *count = LIST("1", "2", "8"); *count != NULL; count++) {
        txbox_error err =
            reader_refusal(settings_for(f, LIST("rabbitmq.shards", *count)), g->consumer, "orders");
        assert_int_equal(err.code, TXBOX_INVALID);
        assert_contains(err.text, textf("shards=4 and rabbitmq.prefetch=2000, not %s and", *count));
    }
    send_round(g);
    wait_until(work(g));

    const char *single = new_sharded_consumer(f);
    open_reader(settings_for(f, NULL), single, "refunds");
    assert_contains(reader_refusal(g->settings, single, "refunds").text,
                    "made with rabbitmq.shards=1");
}

static void the_shard_count_changes_once_every_old_queue_is_deleted(fixture *f)
{
    group *g = new_group(f);
    for (const char *const *count = LIST("2", "1", "3"); *count != NULL; count++) {
        close_reader(g->instances[--g->count]);
        size_t old_count = (size_t)g->settings->rabbitmq_shards;
        g->settings = settings_for(f, LIST("rabbitmq.shards", *count));
        for (size_t i = 0; i < old_count; i++) {
            const char *queue = textf("%s", txbox_topology_shard(g->consumer, i).text);
            if (i < (size_t)g->settings->rabbitmq_shards)
                assert_contains(reader_refusal(g->settings, g->consumer, "orders").text,
                                textf("queue %s was made", queue));
            delete_queue(f, queue);
        }
        memset(g->shard_of, 0, sizeof g->shard_of);
        join(g);
        send_round(g);
        wait_until(work(g));
    }
}

/* Or an upgrade of the relay would move keys. */
static void a_key_has_its_slot_for_good(fixture *f)
{
    broker_create_topic(f->broker, "orders", 1, NULL);
    store(open_sink(settings_for(f, NULL)), message_of("orders", "order-42", "1", ""));
    const test_message *seen = broker_read(f->broker, "orders");
    assert_string_equal(seen->headers[2], "txbox-slot-02");
}

static void messages_without_a_slot_go_to_the_first_shard(fixture *f)
{
    group *g = new_group(f);
    for (int key = 0; key < KEYS; key++)
        broker_send(f->broker, .topic = "orders", .key = textf("%d", key),
                    .body = textf("%d", ++g->sent[key]));
    broker_flush(f->broker);
    wait_until(work(g));
    for (int key = 0; key < KEYS; key++)
        assert_int_equal(g->shard_of[key], 1);
}

/* In another shard, they could be overtaken once their own is back. */
static void the_keys_of_a_deleted_shard_go_to_no_other(fixture *f)
{
    group *g = new_group(f);
    txbox_message *in_slot_2 = message_of("orders", "order-42", "1", "");
    delete_queue(f, txbox_topology_shard(g->consumer, 2).text);
    assert_verdict(send_one(g->sink, in_slot_2), TXBOX_SENT_BLOCKED, "unroutable");
    join(g);
    store(g->sink, in_slot_2);
}

static void an_operators_consistent_hash_exchange_can_feed_the_shards(fixture *f)
{
    group *g = test_memory(sizeof *g);
    g->settings = settings_for(f, LIST("rabbitmq.shards", "4", "rabbitmq.declare", "false"));
    g->consumer = new_sharded_consumer(f);
    amqp_connection_state_t client = plain_client(f);
    amqp_bytes_t ring = amqp_cstring_bytes(textf("%s.shards", g->consumer));
    amqp_table_entry_t by_key[] = {TXBOX_AMQP_TEXT("hash-header", "key")};
    amqp_table_entry_t in_turn[] = {TXBOX_AMQP_TRUE("x-single-active-consumer")};
    amqp_exchange_declare(client, 1, ring, amqp_cstring_bytes("x-consistent-hash"), false, true,
                          false, false, TXBOX_AMQP_TABLE(by_key));
    for (const char *const *suffix = LIST("", ".01", ".02", ".03"); *suffix != NULL; suffix++) {
        const char *queue = textf("%s%s", g->consumer, *suffix);
        declare_queue(f, queue, "unused", TXBOX_AMQP_TABLE(in_turn));
        amqp_queue_bind(client, 1, amqp_cstring_bytes(queue), ring, amqp_cstring_bytes("1"),
                        amqp_empty_table);
    }
    declare_queue(f, textf("%s.instances", g->consumer), "unused", amqp_empty_table);
    amqp_exchange_bind(client, 1, ring, amqp_cstring_bytes(f->broker->exchange),
                       amqp_cstring_bytes("orders"), amqp_empty_table);

    g->sink = open_sink(g->settings);
    join(g);
    join(g);
    wait_until(most_held(g) == 2);
    wait_until(work(g));
}

static void keys_keep_their_shards_across_a_restart(fixture *f)
{
    group *g = new_group(f);
    send_round(g);
    wait_until(work(g));
    send_round(g);
    close_reader(g->instances[0]);
    server_do(f->broker_server, "stop");
    server_do(f->broker_server, "start");

    join(g);
    g->sink = open_sink(g->settings);
    send_round(g);
    wait_until(work(g));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        test_with(shards_spread_over_instances_and_outlive_them, RABBITMQ),
        test_with(a_shard_is_not_given_up_while_a_delivery_is_being_handled, RABBITMQ),
        test_with(a_changed_shard_count_is_refused_and_changes_nothing, RABBITMQ),
        test_with(the_shard_count_changes_once_every_old_queue_is_deleted, RABBITMQ),
        test_with(a_key_has_its_slot_for_good, RABBITMQ),
        test_with(messages_without_a_slot_go_to_the_first_shard, RABBITMQ),
        test_with(the_keys_of_a_deleted_shard_go_to_no_other, RABBITMQ),
        test_with(an_operators_consistent_hash_exchange_can_feed_the_shards, RABBITMQ),
        test_with(keys_keep_their_shards_across_a_restart, RABBITMQ | PRIVATE_BROKER),
    };
    return run_fixture_tests(tests);
}
