#include "core/broker/rabbitmq/login.h"

#include "core/base/clock.h"
#include "core/base/memory.h"

#include <stdio.h>

enum {
    /* Callers poll once a second, and RabbitMQ gives up after two missed intervals. */
    HEARTBEAT_MIN_S = 2,
    FRAME_MIN = 4096,
    PORT = 5672,
    TLS_PORT = 5671,
};

typedef struct {
    txbox_broker_url url;
    SSL_CTX *tls;
    bool by_certificate;
    const char *purpose;
    int64_t timeout_ms;
} login;

static void note_version(txbox_link *link, amqp_table_t properties)
{
    for (int i = 0; i < properties.num_entries; i++) {
        const amqp_table_entry_t *entry = &properties.entries[i];
        if (!txbox_bytes_are(txbox_from_amqp(entry->key), "version") ||
            entry->value.kind != AMQP_FIELD_KIND_UTF8)
            continue;
        txbox_bytes version = txbox_from_amqp(entry->value.value.bytes);
        snprintf(link->version, sizeof link->version, "%.*s", (int)version.size, version.data);
    }
}

static void introduce(const login *self, txbox_link *link, const amqp_connection_start_t *start)
{
    txbox_bytes offered = txbox_from_amqp(start->mechanisms);
    bool is_external = self->by_certificate && memmem(offered.data, offered.size, "EXTERNAL", 8);
    txbox_buffer response = {0};
    if (!is_external)
        txbox_buffer_printf(&response, "%c%s%c%s", '\0', txbox_or_guest(self->url.user), '\0',
                            txbox_or_guest(self->url.password));

    char *name = txbox_format("txbox %s", self->purpose);
    amqp_table_entry_t capabilities[] = {
        TXBOX_AMQP_TRUE("authentication_failure_close"),
        TXBOX_AMQP_TRUE("connection.blocked"),
        TXBOX_AMQP_TRUE("consumer_cancel_notify"),
    };
    amqp_table_entry_t properties[] = {
        TXBOX_AMQP_TEXT("product", "txbox"),
        TXBOX_AMQP_TEXT("version", TXBOX_VERSION),
        TXBOX_AMQP_TEXT("connection_name", name),
        TXBOX_AMQP_ENTRY("capabilities", TABLE, .table = TXBOX_AMQP_TABLE(capabilities)),
    };
    txbox_link_send(link, 0, CONNECTION_START_OK, connection_start_ok,
                    .client_properties = TXBOX_AMQP_TABLE(properties),
                    .mechanism = amqp_cstring_bytes(is_external ? "EXTERNAL" : "PLAIN"),
                    .response = txbox_to_amqp(txbox_buffer_bytes(&response)),
                    .locale = amqp_cstring_bytes("en_US"));
    txbox_buffer_free(&response);
    free(name);
}

static void tune(const login *self, txbox_link *link, const amqp_connection_tune_t *offer)
{
    uint32_t frame_max = offer->frame_max == 0 ? TXBOX_FRAME_MAX : offer->frame_max;
    frame_max = MAX(MIN(frame_max, TXBOX_FRAME_MAX), FRAME_MIN);
    uint16_t heartbeat_s = (uint16_t)MAX(self->timeout_ms / 3000, HEARTBEAT_MIN_S);
    link->payload_max = frame_max - TXBOX_FRAME_OVERHEAD;
    link->timeout_us = self->timeout_ms * 1000;
    link->heartbeat_us = (int64_t)heartbeat_s * 1000000;
    txbox_link_send(link, 0, CONNECTION_TUNE_OK, connection_tune_ok, offer->channel_max, frame_max,
                    heartbeat_s);
}

static txbox_code shake_hands(const login *self, txbox_link *link, int64_t deadline_us,
                              txbox_error *err)
{
    txbox_frame frame;
    txbox_buffer_add(&link->out, "AMQP\0\0\x09\x01", 8);
    if (txbox_link_await(link, AMQP_CONNECTION_START_METHOD, deadline_us, &frame, err))
        return err->code;
    const amqp_connection_start_t *start = frame.method.decoded;
    note_version(link, start->server_properties);
    introduce(self, link, start);

    if (txbox_link_await(link, AMQP_CONNECTION_TUNE_METHOD, deadline_us, &frame, err))
        return txbox_error_wrap(err, "log in");
    tune(self, link, frame.method.decoded);
    txbox_link_send(link, 0, CONNECTION_OPEN, connection_open,
                    .virtual_host = amqp_cstring_bytes(txbox_vhost(&self->url)));
    txbox_code rc =
        txbox_link_await(link, AMQP_CONNECTION_OPEN_OK_METHOD, deadline_us, &frame, err);
    link->is_open = rc == TXBOX_OK;
    return rc;
}

/* Starts at a random host, so that a node which lets clients in and then fails them is not picked
 * every time. Each host gets its share of the time that is left. */
static txbox_code try_hosts(const login *self, txbox_link **link, int64_t deadline_us,
                            txbox_error *err)
{
    size_t count = self->url.host_count, first = (size_t)(txbox_random() * (double)count);
    txbox_buffer failures = {0};
    for (size_t tried = 0; tried < count && *link == NULL; tried++) {
        size_t host = (first + tried) % count;
        int port = self->url.hosts[host].port;
        if (port == 0)
            port = self->url.tls ? TLS_PORT : PORT;
        int64_t now = txbox_now_us(), until_us = now + (deadline_us - now) / (int)(count - tried);
        if (txbox_link_open(link, self->url.hosts[host].name, port, self->tls, until_us, err) ==
                TXBOX_OK &&
            shake_hands(self, *link, until_us, err) == TXBOX_OK)
            break;
        txbox_buffer_printf(&failures, "%s%s: %s", tried ? "; at " : "", (*link)->peer, err->text);
        txbox_link_free(*link);
        *link = NULL;
    }
    if (*link == NULL)
        txbox_error_set(err, err->code, "RabbitMQ at %s", failures.data);
    txbox_buffer_free(&failures);
    return *link != NULL ? TXBOX_OK : err->code;
}

txbox_code txbox_login(txbox_link **link, const txbox_settings *settings, const char *purpose,
                       int64_t deadline_us, txbox_error *err)
{
    *link = NULL;
    login self = {.purpose = purpose, .timeout_ms = settings->broker_timeout_ms};
    txbox_code rc = txbox_broker_url_parse(&self.url, settings, err);
    if (rc == TXBOX_OK && self.url.tls)
        rc = txbox_tls_context(&self.tls, settings, err);
    self.by_certificate = settings->broker_cert_file != NULL && self.url.password == NULL;
    if (rc == TXBOX_OK)
        rc = try_hosts(&self, link, deadline_us, err);
    SSL_CTX_free(self.tls);
    txbox_broker_url_free(&self.url);
    return rc;
}
