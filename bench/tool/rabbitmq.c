#include "bench/tool/broker.h"

#include "core/base/memory.h"
#include "core/broker/rabbitmq/codec.h"

#if __has_include(<rabbitmq-c/tcp_socket.h>)
#include <rabbitmq-c/tcp_socket.h>
#else
#include <amqp_tcp_socket.h>
#endif
#include <netinet/in.h>
#include <netinet/tcp.h>

enum { CHANNEL = 1, PREFETCH = 10000, ACK_EVERY = 1000 };

static amqp_connection_state_t conn;
static amqp_bytes_t exchange, queue;
static uint64_t sent, confirmed;

static void check(const char *what)
{
    if (amqp_get_rpc_reply(conn).reply_type != AMQP_RESPONSE_NORMAL)
        fail("RabbitMQ refused %s", what);
}

static void connect_once(void)
{
    if (conn != NULL)
        return;
    static char url[256];
    strncpy(url, text_of("broker"), sizeof url - 1);
    struct amqp_connection_info to;
    conn = amqp_new_connection();
    if (amqp_parse_url(url, &to) != AMQP_STATUS_OK ||
        amqp_socket_open(amqp_tcp_socket_new(conn), to.host, to.port) != AMQP_STATUS_OK ||
        amqp_login(conn, to.vhost, 0, 131072, 0, AMQP_SASL_METHOD_PLAIN, to.user, to.password)
                .reply_type != AMQP_RESPONSE_NORMAL)
        fail("cannot log in to RabbitMQ");
    amqp_channel_open(conn, CHANNEL);
    check("a channel");
    exchange = amqp_cstring_bytes("txbox");
    queue = amqp_cstring_bytes(text_of("topic"));
}

static void create(void)
{
    connect_once();
    amqp_exchange_declare(conn, CHANNEL, exchange, amqp_cstring_bytes("topic"), 0, 1, 0, 0,
                          amqp_empty_table);
    check("the exchange");
    amqp_table_entry_t kind = TXBOX_AMQP_TEXT("x-queue-type", "quorum");
    amqp_queue_declare(conn, CHANNEL, queue, 0, 1, 0, 0, (amqp_table_t){1, &kind});
    check("the queue");
    amqp_queue_bind(conn, CHANNEL, queue, exchange, queue, amqp_empty_table);
    check("the binding");
}

static void destroy(void)
{
    connect_once();
    amqp_queue_delete(conn, CHANNEL, queue, 0, 0);
    check("to delete the queue");
}

static int64_t depth(void)
{
    connect_once();
    amqp_maybe_release_buffers(conn);
    const amqp_queue_declare_ok_t *found =
        amqp_queue_declare(conn, CHANNEL, queue, 1, 1, 0, 0, amqp_empty_table);
    check("to count the queue");
    return found->message_count;
}

/* The library writes each frame by itself. Corked, a batch goes in few packets. */
static void cork(int is_on)
{
    static int was_on;
    if (is_on != was_on)
        setsockopt(amqp_get_sockfd(conn), IPPROTO_TCP, TCP_CORK, &is_on, sizeof is_on);
    was_on = is_on;
}

static void publish(const char *id, txbox_bytes key, txbox_bytes payload)
{
    if (conn == NULL) {
        connect_once();
        amqp_confirm_select(conn, CHANNEL);
        check("confirms");
    }
    amqp_table_entry_t header = TXBOX_AMQP_ENTRY("key", UTF8, .bytes = txbox_to_amqp(key));
    amqp_basic_properties_t properties = {
        ._flags =
            AMQP_BASIC_DELIVERY_MODE_FLAG | AMQP_BASIC_MESSAGE_ID_FLAG | AMQP_BASIC_HEADERS_FLAG,
        .delivery_mode = AMQP_DELIVERY_PERSISTENT,
        .message_id = amqp_cstring_bytes(id),
        .headers = {1, &header},
    };
    cork(true);
    if (amqp_basic_publish(conn, CHANNEL, exchange, queue, 1, 0, &properties,
                           txbox_to_amqp(payload)) != AMQP_STATUS_OK)
        fail("cannot publish to RabbitMQ");
    sent++;
}

/* One queue confirms in order. */
static void confirm(int64_t leave)
{
    while (sent - confirmed > (uint64_t)leave) {
        cork(false);
        amqp_frame_t frame;
        if (amqp_simple_wait_frame(conn, &frame) != AMQP_STATUS_OK ||
            frame.payload.method.id != AMQP_BASIC_ACK_METHOD)
            fail("RabbitMQ did not confirm a message");
        const amqp_basic_ack_t *ack = frame.payload.method.decoded;
        confirmed = MAX(confirmed, ack->delivery_tag);
        amqp_maybe_release_buffers(conn);
    }
}

static void subscribe(void)
{
    connect_once();
    amqp_basic_qos(conn, CHANNEL, 0, PREFETCH, 0);
    amqp_basic_consume(conn, CHANNEL, queue, amqp_empty_bytes, 0, 0, 0, amqp_empty_table);
    check("to deliver");
}

static txbox_bytes receive(void)
{
    static amqp_envelope_t envelope;
    amqp_destroy_envelope(&envelope);
    amqp_maybe_release_buffers(conn);
    struct timeval wait_limit = {WAIT_LIMIT_MS / 1000};
    if (amqp_consume_message(conn, &envelope, &wait_limit, 0).reply_type != AMQP_RESPONSE_NORMAL)
        return (txbox_bytes){0};
    if (envelope.delivery_tag % ACK_EVERY == 0)
        amqp_basic_ack(conn, CHANNEL, envelope.delivery_tag, 1);
    return (txbox_bytes){envelope.message.body.bytes, envelope.message.body.len};
}

const broker rabbitmq = {create, destroy, depth, publish, confirm, subscribe, receive};
