#include "tests/rabbitmq/harness.h"

#include "core/broker/rabbitmq/topology.h"

#if __has_include(<rabbitmq-c/tcp_socket.h>)
#include <rabbitmq-c/tcp_socket.h>
#else
#include <amqp_tcp_socket.h>
#endif

enum { POLL_US = 20 * 1000, SHARDS_MAX = 16 };

static void free_options(void *options)
{
    txbox_options_free(options);
}

const txbox_settings *settings_for(const fixture *f, const char *const *more)
{
    txbox_options *options = txbox_options_new();
    defer(free_options, options);
    if (f->broker != NULL) {
        must(txbox_options_set(options, "broker.url", f->broker->url, &err));
        must(txbox_options_set(options, "rabbitmq.exchange", f->broker->exchange, &err));
    }
    for (; more != NULL && *more != NULL; more += 2)
        must(txbox_options_set(options, more[0], more[1], &err));
    txbox_settings *settings = test_memory(sizeof *settings);
    txbox_settings_resolve(settings, options, TXBOX_SCOPE_PROCESS, NULL);
    return settings;
}

txbox_message *message_of(const char *topic, const char *key, const char *id, const char *payload)
{
    txbox_message *msg = test_memory(sizeof *msg);
    *msg = (txbox_message){.topic = txbox_bytes_of(topic),
                           .key = txbox_bytes_of(key),
                           .id = txbox_bytes_of(id),
                           .payload = txbox_bytes_of(payload)};
    return msg;
}

const char *filler(size_t size)
{
    return memset(test_memory(size + 1), 'x', size);
}

static void close_sink(void *sink)
{
    txbox_sink_close(sink);
}

txbox_sink *open_sink(const txbox_settings *settings)
{
    txbox_sink *sink;
    must(txbox_sink_open(&sink, settings, &err));
    defer(close_sink, sink);
    return sink;
}

txbox_error sink_refusal(const txbox_settings *settings)
{
    txbox_sink *sink;
    txbox_error err;
    txbox_code rc = txbox_sink_open(&sink, settings, &err);
    txbox_sink_close(sink);
    assert_int_not_equal(rc, TXBOX_OK);
    return err;
}

static void keep(txbox_report report)
{
    txbox_report *place = report.token;
    assert_null(place->token);
    *place = report;
    if (report.error != NULL)
        place->error = textf("%s", report.error);
}

const txbox_report *send_all(txbox_sink *sink, txbox_message *const *messages, size_t count)
{
    txbox_report *reports = test_memory(count * sizeof *reports), batch[64];
    int64_t deadline_ms = now_ms() + PATIENCE_S * 1000;
    for (size_t sent = 0, answered = 0; answered < count;) {
        for (; sent < count; sent++) {
            txbox_report report = txbox_sink_send(sink, messages[sent], &reports[sent]);
            if (report.verdict == TXBOX_SENT_FULL)
                break;
            if (report.verdict != TXBOX_SENT_PENDING) {
                keep(report);
                answered++;
            }
        }
        size_t got;
        must(txbox_sink_poll(sink, POLL_US, batch, 64, &got, &err));
        for (size_t i = 0; i < got; i++)
            keep(batch[i]);
        answered += got;
        assert_true(now_ms() < deadline_ms);
    }
    return reports;
}

txbox_report send_one(txbox_sink *sink, txbox_message *msg)
{
    return *send_all(sink, &msg, 1);
}

void store(txbox_sink *sink, txbox_message *msg)
{
    txbox_report report = send_one(sink, msg);
    if (report.verdict != TXBOX_SENT_STORED)
        fail_test("verdict %d: %s", report.verdict, report.error != NULL ? report.error : "");
}

void close_reader(reader *r)
{
    txbox_source_close(r->source);
    r->source = NULL;
}

static void close_deferred(void *r)
{
    close_reader(r);
}

static reader *new_reader(const char *consumer, const char *topic)
{
    const char **topics = test_memory(sizeof *topics);
    topics[0] = topic;
    reader *r = test_memory(sizeof *r);
    r->subscription = (txbox_subscription){consumer, topics, 1, .foreign = consumer == NULL};
    defer(close_deferred, r);
    return r;
}

reader *open_reader(const txbox_settings *settings, const char *consumer, const char *topic)
{
    reader *r = new_reader(consumer, topic);
    must(txbox_source_open(&r->source, settings, &r->subscription, &err));
    return r;
}

txbox_error reader_refusal(const txbox_settings *settings, const char *consumer, const char *topic)
{
    reader *r = new_reader(consumer, topic);
    txbox_error err;
    assert_int_not_equal(txbox_source_open(&r->source, settings, &r->subscription, &err), TXBOX_OK);
    return err;
}

txbox_delivery try_receive(reader *r, int wait_ms)
{
    txbox_delivery delivery = {0};
    size_t count;
    must(txbox_source_poll(r->source, (int64_t)wait_ms * 1000, &delivery, 1, &count, &err));
    if (count == 1)
        defer(free, delivery.message);
    return delivery;
}

txbox_delivery receive(reader *r)
{
    txbox_delivery delivery = try_receive(r, PATIENCE_S * 1000);
    assert_non_null(delivery.message);
    return delivery;
}

void idle(reader *r, int ms)
{
    must(txbox_source_poll(r->source, (int64_t)ms * 1000, NULL, 0, &(size_t){0}, &err));
}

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
    amqp_exchange_delete(client, 1, amqp_cstring_bytes(textf("%s.shards", s->consumer)), false);
    amqp_exchange_delete(client, 1, amqp_cstring_bytes(textf("%s.unslotted", s->consumer)), false);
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
