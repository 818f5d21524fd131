#if __has_include(<rabbitmq-c/amqp.h>)
#include <rabbitmq-c/amqp.h>
#include <rabbitmq-c/tcp_socket.h>
#else
#include <amqp.h>
#include <amqp_tcp_socket.h>
#endif
#include <poll.h>

#include "support/lifetime.h"
#include "support/witness.h"

enum { CHANNEL = 1, FRAME_MAX = 131072, TABLE_MAX = 256 };

typedef struct arrival {
    test_message message;
    struct arrival *next;
} arrival;

/* A queue to delete at the end. One of the witness's own also keeps what was taken from it. */
typedef struct queue {
    const char *name, *topic;
    arrival *unread, **end;
    int64_t taken;
    struct queue *next;
} queue;

typedef struct {
    const char *url, *exchange;
    bool tidy;
    amqp_connection_state_t connection;
    uint64_t sent, confirmed;
    queue *queues;
} rabbitmq;

static struct timeval wait_limit = {.tv_sec = WAIT_LIMIT_S};

static amqp_bytes_t bytes(const char *text)
{
    return amqp_cstring_bytes(text);
}

static const char *text_of(amqp_bytes_t value)
{
    return test_copy(value.len > 0 ? value.bytes : "", value.len);
}

static void disconnect(rabbitmq *r)
{
    if (r->connection != NULL)
        amqp_destroy_connection(r->connection);
    r->connection = NULL;
    r->sent = r->confirmed = 0;
}

static void check_reply(rabbitmq *r, amqp_rpc_reply_t reply, const char *doing)
{
    if (reply.reply_type == AMQP_RESPONSE_NORMAL)
        return;
    /* The methods that close a channel and a connection begin alike. */
    const char *why = reply.reply_type == AMQP_RESPONSE_SERVER_EXCEPTION
                          ? text_of(((amqp_channel_close_t *)reply.reply.decoded)->reply_text)
                          : amqp_error_string2(reply.library_error);
    disconnect(r);
    fail_test("RabbitMQ: %s: %s", doing, why);
}

static void check(rabbitmq *r, const char *doing)
{
    check_reply(r, amqp_get_rpc_reply(r->connection), doing);
}

static void log_in(rabbitmq *r)
{
    struct amqp_connection_info to;
    assert_int_equal(amqp_parse_url(textf("%s", r->url), &to), AMQP_STATUS_OK);
    r->connection = amqp_new_connection();
    amqp_set_handshake_timeout(r->connection, &wait_limit);
    amqp_set_rpc_timeout(r->connection, &wait_limit);
    if (amqp_socket_open(amqp_tcp_socket_new(r->connection), to.host, to.port) != 0) {
        disconnect(r);
        fail_test("RabbitMQ: cannot connect to %s:%d", to.host, to.port);
    }
    check_reply(r,
                amqp_login(r->connection, to.vhost, 0, FRAME_MAX, 0, AMQP_SASL_METHOD_PLAIN,
                           to.user, to.password),
                "log in");
    amqp_channel_open(r->connection, CHANNEL);
    amqp_confirm_select(r->connection, CHANNEL);
    check(r, "open a channel");
}

/* An idle connection has something to read only if the server closed it. */
static amqp_connection_state_t connected(rabbitmq *r)
{
    if (r->connection != NULL && r->sent == r->confirmed) {
        struct pollfd socket = {.fd = amqp_get_sockfd(r->connection), .events = POLLIN};
        if (poll(&socket, 1, 0) != 0)
            disconnect(r);
    }
    if (r->connection == NULL)
        log_in(r);
    amqp_maybe_release_buffers(r->connection);
    return r->connection;
}

static void flush(void *self)
{
    rabbitmq *r = self;
    /* Confirmations may come out of order, so keep count of the single ones. */
    bool *seen = test_memory(r->sent - r->confirmed + 1);
    for (uint64_t first = r->confirmed + 1; r->confirmed < r->sent;) {
        amqp_frame_t frame;
        assert_int_equal(amqp_simple_wait_frame_noblock(r->connection, &frame, &wait_limit), 0);
        if (frame.payload.method.id != AMQP_BASIC_ACK_METHOD)
            fail_test("RabbitMQ: got %s", amqp_method_name(frame.payload.method.id));
        const amqp_basic_ack_t *ack = frame.payload.method.decoded;
        seen[ack->delivery_tag - first] = true;
        if (ack->multiple && ack->delivery_tag > r->confirmed)
            r->confirmed = ack->delivery_tag;
        while (seen[r->confirmed + 1 - first])
            r->confirmed++;
    }
}

/* The connection, with nothing under way on it. */
static amqp_connection_state_t idle(rabbitmq *r)
{
    if (r->sent > r->confirmed)
        flush(r);
    return connected(r);
}

static void close_witness(void *self)
{
    rabbitmq *r = self;
    if (r->tidy) {
        disconnect(r);
        for (queue *q = r->queues; q != NULL; q = q->next)
            amqp_queue_delete(connected(r), CHANNEL, bytes(q->name), false, false);
        amqp_exchange_delete(connected(r), CHANNEL, bytes(r->exchange), false);
        amqp_exchange_delete(connected(r), CHANNEL, bytes(textf("%s.streams", r->exchange)), false);
        amqp_connection_close(r->connection, AMQP_REPLY_SUCCESS);
    }
    disconnect(r);
}

static void *open_witness(const test_broker *broker, bool tidy)
{
    rabbitmq *r = test_memory(sizeof *r);
    *r = (rabbitmq){.url = broker->url, .exchange = broker->exchange, .tidy = tidy};
    defer(close_witness, r);
    return r;
}

static queue *remember_queue(rabbitmq *r, const char *name, const char *topic)
{
    queue *q = test_memory(sizeof *q);
    *q = (queue){.name = name, .topic = topic, .end = &q->unread, .next = r->queues};
    r->queues = q;
    return q;
}

static queue *queue_of(rabbitmq *r, const char *topic)
{
    for (queue *q = r->queues; q != NULL; q = q->next)
        if (q->topic != NULL && strcmp(q->topic, topic) == 0)
            return q;
    fail_test("the witness has no queue for %s: use broker_create_topic", topic);
}

const char *rabbitmq_witness_queue(void *self, const char *topic)
{
    return queue_of(self, topic)->name;
}

static void add_text(amqp_table_t *table, const char *name, amqp_bytes_t value)
{
    assert_true(table->num_entries < TABLE_MAX);
    table->entries[table->num_entries++] =
        (amqp_table_entry_t){bytes(name), {.kind = AMQP_FIELD_KIND_UTF8, .value.bytes = value}};
}

static amqp_table_t queue_arguments(const char *const *config)
{
    amqp_table_t table = {0, test_memory(TABLE_MAX * sizeof *table.entries)};
    for (; config != NULL && *config != NULL; config += 2) {
        char *end;
        int64_t number = strtoll(config[1], &end, 10);
        add_text(&table, config[0], bytes(config[1]));
        if (end != config[1] && *end == '\0')
            table.entries[table.num_entries - 1].value =
                (amqp_field_value_t){.kind = AMQP_FIELD_KIND_I64, .value.i64 = number};
    }
    return table;
}

static void create_topic(void *self, const char *topic, int partitions, const char *const *config,
                         bool readable)
{
    (void)partitions;
    rabbitmq *r = self;
    amqp_exchange_declare(idle(r), CHANNEL, bytes(r->exchange), bytes("topic"), false, true, false,
                          false, amqp_empty_table);
    check(r, "declare the exchange");
    if (!readable)
        return;
    amqp_bytes_t name = bytes(remember_queue(r, unique_name("witness"), textf("%s", topic))->name);
    amqp_queue_declare(r->connection, CHANNEL, name, false, true, false, false,
                       queue_arguments(config));
    check(r, "declare a queue");
    amqp_queue_bind(r->connection, CHANNEL, name, bytes(r->exchange), bytes(topic),
                    amqp_empty_table);
    check(r, "bind a queue");
}

static void delete_topic(void *self, const char *topic)
{
    amqp_queue_delete(idle(self), CHANNEL, bytes(queue_of(self, topic)->name), false, false);
    check(self, "delete a queue");
}

static void adopt_consumer(void *self, const char *consumer)
{
    remember_queue(self, consumer, NULL);
}

/* NULL if there is no such queue. */
static const amqp_queue_declare_ok_t *inspect(rabbitmq *r, const char *name)
{
    const amqp_queue_declare_ok_t *state = amqp_queue_declare(
        idle(r), CHANNEL, bytes(name), true, false, false, false, amqp_empty_table);
    if (state == NULL)
        disconnect(r);
    return state;
}

static int64_t ready_in(rabbitmq *r, const char *name)
{
    const amqp_queue_declare_ok_t *state = inspect(r, name);
    if (state == NULL)
        fail_test("RabbitMQ: there is no queue %s", name);
    return state->message_count;
}

static bool reaches_consumer(void *self, const char *consumer)
{
    const amqp_queue_declare_ok_t *state = inspect(self, consumer);
    return state != NULL && state->consumer_count > 0;
}

static int64_t backlog(void *self, const char *consumer, const char *topic)
{
    (void)topic;
    return ready_in(self, consumer);
}

static int64_t count_messages(void *self, const char *topic)
{
    const queue *q = queue_of(self, topic);
    return q->taken + ready_in(self, q->name);
}

static void set_property(amqp_basic_properties_t *properties, amqp_flags_t flag,
                         amqp_bytes_t *field, const char *value)
{
    if (value == NULL)
        return;
    properties->_flags |= flag;
    *field = bytes(value);
}

static void send_message(void *self, const test_message *message)
{
    rabbitmq *r = self;
    amqp_table_entry_t entries[TABLE_MAX];
    amqp_basic_properties_t p = {._flags = AMQP_BASIC_DELIVERY_MODE_FLAG | AMQP_BASIC_HEADERS_FLAG,
                                 .delivery_mode = AMQP_DELIVERY_PERSISTENT,
                                 .headers.entries = entries};
    set_property(&p, AMQP_BASIC_MESSAGE_ID_FLAG, &p.message_id, message->id);
    set_property(&p, AMQP_BASIC_TYPE_FLAG, &p.type, message->type);
    set_property(&p, AMQP_BASIC_CONTENT_TYPE_FLAG, &p.content_type, message->content_type);
    if (message->key != NULL)
        add_text(&p.headers, "key", (amqp_bytes_t){message->key_size, (void *)message->key});
    for (const char *const *header = message->headers; header && *header; header += 2)
        add_text(&p.headers, header[0], bytes(header[1]));
    /* Mandatory, so that a message which reaches no queue fails the test. */
    assert_int_equal(amqp_basic_publish(connected(r), CHANNEL, bytes(r->exchange),
                                        bytes(message->topic), true, false, &p,
                                        (amqp_bytes_t){message->size, (void *)message->body}),
                     AMQP_STATUS_OK);
    r->sent++;
}

static const char *property(const amqp_basic_properties_t *properties, amqp_flags_t flag,
                            amqp_bytes_t field)
{
    return properties->_flags & flag ? text_of(field) : NULL;
}

/* A value that is not a string is shown as its AMQP type letter in angle brackets. */
static void copy_headers(test_message *message, const amqp_basic_properties_t *properties)
{
    size_t count =
        properties->_flags & AMQP_BASIC_HEADERS_FLAG ? (size_t)properties->headers.num_entries : 0;
    const char **list = test_memory((2 * count + 1) * sizeof *list);
    for (size_t i = 0; i < count; i++) {
        const amqp_table_entry_t *entry = &properties->headers.entries[i];
        uint8_t kind = entry->value.kind;
        bool is_string = kind == AMQP_FIELD_KIND_UTF8 || kind == AMQP_FIELD_KIND_BYTES;
        list[2 * i] = text_of(entry->key);
        list[2 * i + 1] = is_string ? text_of(entry->value.value.bytes) : textf("<%c>", kind);
        if (is_string && strcmp(list[2 * i], "key") == 0) {
            message->key = list[2 * i + 1];
            message->key_size = entry->value.value.bytes.len;
        }
    }
    message->headers = list;
}

static void take_delivery(rabbitmq *r, queue *q)
{
    amqp_envelope_t envelope;
    check_reply(r, amqp_consume_message(r->connection, &envelope, &wait_limit, 0), "receive");
    const amqp_basic_properties_t *p = &envelope.message.properties;
    arrival *taken = test_memory(sizeof *taken);
    taken->message =
        (test_message){.topic = text_of(envelope.routing_key),
                       .id = property(p, AMQP_BASIC_MESSAGE_ID_FLAG, p->message_id),
                       .type = property(p, AMQP_BASIC_TYPE_FLAG, p->type),
                       .content_type = property(p, AMQP_BASIC_CONTENT_TYPE_FLAG, p->content_type),
                       .persistent = p->_flags & AMQP_BASIC_DELIVERY_MODE_FLAG &&
                                     p->delivery_mode == AMQP_DELIVERY_PERSISTENT,
                       .body = text_of(envelope.message.body),
                       .size = envelope.message.body.len};
    copy_headers(&taken->message, p);
    amqp_destroy_envelope(&envelope);
    *q->end = taken;
    q->end = &taken->next;
    q->taken++;
}

/* Subscribes only for a moment, so that a queue fills up when the test is not reading. */
static void take_all(rabbitmq *r, queue *q)
{
    int64_t ready = ready_in(r, q->name);
    if (ready == 0)
        return;
    amqp_basic_consume(r->connection, CHANNEL, bytes(q->name), bytes("witness"), false, true, false,
                       amqp_empty_table);
    check(r, "subscribe");
    for (; ready > 0; ready--) {
        take_delivery(r, q);
        amqp_maybe_release_buffers(r->connection);
    }
    amqp_basic_cancel(r->connection, CHANNEL, bytes("witness"));
    check(r, "unsubscribe");
    while (amqp_frames_enqueued(r->connection))
        take_delivery(r, q);
}

static const test_message *read_message(void *self, const char *topic, int timeout_ms)
{
    queue *q = queue_of(self, topic);
    for (test_wait wait = {now_ms(), timeout_ms}; q->unread == NULL;) {
        take_all(self, q);
        if (q->unread == NULL && !wait_goes_on(&wait))
            return NULL;
    }
    arrival *first = q->unread;
    q->unread = first->next;
    if (q->unread == NULL)
        q->end = &q->unread;
    return &first->message;
}

const witness_ops rabbitmq_witness = {
    .open = open_witness,
    .create_topic = create_topic,
    .delete_topic = delete_topic,
    .adopt_consumer = adopt_consumer,
    .reaches_consumer = reaches_consumer,
    .backlog = backlog,
    .send = send_message,
    .flush = flush,
    .read = read_message,
    .count = count_messages,
};
