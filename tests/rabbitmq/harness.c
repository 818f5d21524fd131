#include "tests/rabbitmq/harness.h"

#include "core/broker/rabbitmq/topology.h"

#if __has_include(<rabbitmq-c/tcp_socket.h>)
#include <rabbitmq-c/tcp_socket.h>
#else
#include <amqp_tcp_socket.h>
#endif

enum { SHARDS_MAX = 16 };

static void close_client(void *client)
{
    amqp_connection_close(client, AMQP_REPLY_SUCCESS);
    amqp_destroy_connection(client);
}

static amqp_connection_state_t log_in(const char *url)
{
    struct amqp_connection_info to;
    assert_int_equal(amqp_parse_url(textf("%s", url), &to), AMQP_STATUS_OK);
    amqp_connection_state_t client = amqp_new_connection();
    assert_int_equal(amqp_socket_open(amqp_tcp_socket_new(client), to.host, to.port), 0);
    amqp_login(client, to.vhost, 0, TXBOX_FRAME_MAX, 0, AMQP_SASL_METHOD_PLAIN, to.user,
               to.password);
    assert_non_null(amqp_channel_open(client, 1));
    return client;
}

amqp_connection_state_t plain_client(const fixture *f)
{
    amqp_connection_state_t client = log_in(f->broker->url);
    defer(close_client, client);
    return client;
}

typedef struct {
    const char *url, *consumer;
} sharded;

static void delete_shards(void *what)
{
    const sharded *s = what;
    amqp_connection_state_t client = log_in(s->url);
    for (const char *const *suffix = LIST("shards", "slotted", "unslotted"); *suffix != NULL;
         suffix++)
        amqp_exchange_delete(client, 1, amqp_cstring_bytes(textf("%s.%s", s->consumer, *suffix)),
                             false);
    amqp_queue_delete(client, 1, amqp_cstring_bytes(txbox_topology_roster(s->consumer).text), false,
                      false);
    for (size_t i = 1; i < SHARDS_MAX; i++)
        amqp_queue_delete(client, 1, amqp_cstring_bytes(txbox_topology_shard(s->consumer, i).text),
                          false, false);
    close_client(client);
}

const char *new_sharded_consumer(const fixture *f)
{
    sharded *s = test_memory(sizeof *s);
    *s = (sharded){f->broker->url, broker_new_consumer(f->broker)};
    defer(delete_shards, s);
    return s->consumer;
}

void declare_queue(const fixture *f, const char *queue, const char *topic, amqp_table_t arguments)
{
    amqp_connection_state_t client = log_in(f->broker->url);
    amqp_bytes_t name = amqp_cstring_bytes(queue);
    amqp_bytes_t exchange = amqp_cstring_bytes(f->broker->exchange);
    amqp_exchange_declare(client, 1, exchange, amqp_cstring_bytes("topic"), false, true, false,
                          false, amqp_empty_table);
    assert_non_null(amqp_queue_declare(client, 1, name, false, true, false, false, arguments));
    assert_non_null(
        amqp_queue_bind(client, 1, name, exchange, amqp_cstring_bytes(topic), amqp_empty_table));
    close_client(client);
}

void delete_queue(const fixture *f, const char *queue)
{
    amqp_connection_state_t client = log_in(f->broker->url);
    assert_non_null(amqp_queue_delete(client, 1, amqp_cstring_bytes(queue), false, false));
    close_client(client);
}

bool exchange_exists(const fixture *f, const char *exchange)
{
    amqp_connection_state_t client = log_in(f->broker->url);
    bool exists = amqp_exchange_declare(client, 1, amqp_cstring_bytes(exchange), amqp_empty_bytes,
                                        true, false, false, false, amqp_empty_table) != NULL;
    close_client(client);
    return exists;
}

static void close_holder(void *r)
{
    close_reader(r);
}

reader *open_as_holder(const txbox_settings *settings, const char *consumer, const char *id,
                       txbox_error *err)
{
    static const char *const topics[] = {"orders"};
    txbox_holder *holder = test_memory(sizeof *holder);
    snprintf(holder->id, sizeof holder->id, "%s", id);
    snprintf(holder->name, sizeof holder->name, "%s on db1:5432", id);
    reader *r = test_memory(sizeof *r);
    r->subscription =
        (txbox_subscription){consumer, topics, 1, .holder = holder, .hears_announcements = true};
    defer(close_holder, r);
    return txbox_source_open(&r->source, settings, &r->subscription, err) == TXBOX_OK ? r : NULL;
}

static void free_numbering(void *numbering)
{
    txbox_numbering_free(numbering);
}

txbox_numbering *number_streams(txbox_sink *sink)
{
    txbox_numbering *numbering = txbox_numbering_new(1);
    defer(free_numbering, numbering);
    txbox_numbering_set_time(numbering, 1000);
    txbox_numbering_resume(numbering, txbox_bytes_of("orders"), 0, 20, 10);
    txbox_sink_number(sink, numbering);
    return numbering;
}

bool hears(reader *r, txbox_sink *sink, txbox_announcement *heard)
{
    must(txbox_sink_poll(sink, 0, &(txbox_report){0}, 1, &(size_t){0}, &err));
    idle(r, 10);
    return txbox_source_take_announcement(r->source, heard);
}

test_server *use_private_broker(fixture *f, const char *const *options)
{
    f->broker_server = server_start("rabbitmq", options);
    f->broker = broker_open(f->broker_server->url);
    return f->broker_server;
}

void manage(const fixture *f, const char *path, const char *json)
{
    const char *as_guest = "Authorization: Basic Z3Vlc3Q6Z3Vlc3Q=";
    http_reply reply = http_request("PUT", server_port(f->broker_server, "management_port"),
                                    textf("/api/%s", path),
                                    LIST(as_guest, "Content-Type: application/json"), json);
    if (reply.status / 100 != 2)
        fail_test("PUT %s: %d %s", path, reply.status, reply.body);
}
