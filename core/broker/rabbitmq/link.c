#include "core/broker/rabbitmq/link.h"

#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/base/memory.h"
#include "core/base/text.h"
#include "core/broker/rabbitmq/reader.h"

#include <assert.h>
#include <poll.h>
#include <stdio.h>

enum {
    /* RabbitMQ adds headers to a message without regard to the agreed frame size. */
    INCOMING_FRAME_MAX = 16 * 1024 * 1024,
    METHOD_ID_SIZE = 4,
    GOODBYE_US = 2 * 1000 * 1000,
};

txbox_code txbox_link_open(txbox_link **link, const char *host, int port, SSL_CTX *tls,
                           int64_t deadline_us, txbox_error *err)
{
    txbox_link *self = *link = txbox_alloc(1, sizeof *self);
    snprintf(self->peer, sizeof self->peer, "%s:%d", host, port);
    init_amqp_pool(&self->pool, 4096);
    return txbox_socket_open(&self->socket, host, port, tls, deadline_us, err);
}

void txbox_link_free(txbox_link *link)
{
    if (link == NULL)
        return;
    txbox_socket_close(&link->socket);
    txbox_buffer_free(&link->out);
    txbox_buffer_free(&link->in);
    empty_amqp_pool(&link->pool);
    free(link);
}

void txbox_link_close(txbox_link *link)
{
    if (link != NULL && link->is_open && !link->is_blocked) {
        txbox_link_send(link, 0, CONNECTION_CLOSE, connection_close, AMQP_REPLY_SUCCESS);
        txbox_link_await(link, AMQP_CONNECTION_CLOSE_OK_METHOD,
                         txbox_now_us() + MIN(link->timeout_us, GOODBYE_US), &(txbox_frame){0},
                         &(txbox_error){0});
    }
    txbox_link_free(link);
}

txbox_code txbox_link_fail(txbox_link *link, txbox_error *err)
{
    link->is_open = false;
    return txbox_error_wrap(err, "RabbitMQ at %s", link->peer);
}

void txbox_link_add(txbox_link *link, uint8_t type, uint16_t channel, txbox_bytes payload)
{
    txbox_buffer_add(&link->out, (uint8_t[]){type, channel >> 8, channel & 0xff}, 3);
    txbox_buffer_add_u32(&link->out, (uint32_t)payload.size);
    txbox_buffer_add(&link->out, payload.data, payload.size);
    txbox_buffer_add(&link->out, &(uint8_t){AMQP_FRAME_END}, 1);
}

void txbox_link_add_method(txbox_link *link, uint16_t channel, amqp_method_number_t id,
                           void *method)
{
    memcpy(link->scratch, &(uint32_t){htobe32(id)}, METHOD_ID_SIZE);
    amqp_bytes_t space = {sizeof link->scratch - METHOD_ID_SIZE, link->scratch + METHOD_ID_SIZE};
    int size = amqp_encode_method(id, method, space);
    assert(size >= 0); /* every name has been checked */
    txbox_link_add(link, AMQP_FRAME_METHOD, channel,
                   (txbox_bytes){link->scratch, METHOD_ID_SIZE + (size_t)size});
}

static txbox_code write_some(txbox_link *link, txbox_error *err)
{
    for (size_t count = 1; count > 0 && txbox_link_unsent(link) > 0;) {
        txbox_bytes unsent = {link->out.data + link->out_taken, txbox_link_unsent(link)};
        if (txbox_socket_write(&link->socket, unsent, &count, err) != TXBOX_OK)
            return err->code;
        link->out_taken += count;
        link->written += count;
        if (count > 0)
            link->wrote_at_us = txbox_now_us();
    }
    txbox_buffer_drop(&link->out, &link->out_taken);
    return TXBOX_OK;
}

static txbox_code read_some(txbox_link *link, txbox_error *err)
{
    size_t count;
    if (txbox_socket_read(&link->socket, link->scratch, sizeof link->scratch, &count, err))
        return err->code;
    txbox_buffer_drop(&link->in, &link->in_taken);
    txbox_buffer_add(&link->in, link->scratch, count);
    if (count > 0)
        link->heard_at_us = txbox_now_us();
    return TXBOX_OK;
}

/* Queues a heartbeat if one is due, and returns when to look again. */
static int64_t beat(txbox_link *link)
{
    if (!link->is_open)
        return INT64_MAX;
    int64_t now = txbox_now_us(), pace_us = link->heartbeat_us / 4;
    if (txbox_link_unsent(link) == 0 && now - link->wrote_at_us >= pace_us)
        txbox_link_add(link, AMQP_FRAME_HEARTBEAT, 0, (txbox_bytes){0});
    return now + pace_us;
}

static txbox_code check_pulse(txbox_link *link, int64_t now, txbox_error *err)
{
    int64_t silence_us = now - link->heard_at_us;
    if (!link->is_open || silence_us <= MAX(link->timeout_us, 2 * link->heartbeat_us))
        return TXBOX_OK;
    return txbox_error_set(err, TXBOX_TIMEOUT, "nothing heard for %.1fs", (double)silence_us / 1e6);
}

txbox_code txbox_link_pump(txbox_link *link, bool may_read, int other_fd, int64_t until_us,
                           txbox_error *err)
{
    int64_t next_beat_us = beat(link);
    /* After a failed write, what is left to read may say why. */
    txbox_code rc = write_some(link, err);
    short events = (short)((may_read ? POLLIN : 0) | (txbox_link_unsent(link) > 0 ? POLLOUT : 0));
    int64_t now = txbox_now_us();
    short seen = txbox_socket_wait(&link->socket, events, other_fd,
                                   rc == TXBOX_OK ? MIN(until_us, next_beat_us) : 0);
    if (!may_read)
        link->heard_at_us = now;
    if (seen & (POLLIN | POLLHUP | POLLERR)) {
        int64_t heard_before = link->heard_at_us;
        if (read_some(link, err) != TXBOX_OK)
            return err->code;
        if (link->heard_at_us != heard_before)
            return TXBOX_OK;
    }
    return rc != TXBOX_OK ? rc : check_pulse(link, now, err);
}

txbox_code txbox_link_pump_for_answer(txbox_link *link, int64_t deadline_us, txbox_error *err)
{
    if (txbox_now_us() >= deadline_us)
        return txbox_error_set(err, TXBOX_TIMEOUT, "no answer in time");
    return txbox_link_pump(link, true, -1, deadline_us, err);
}

int txbox_frame_refusal(const txbox_frame *frame)
{
    if (frame->method.id != AMQP_CHANNEL_CLOSE_METHOD)
        return 0;
    return ((const amqp_channel_close_t *)frame->method.decoded)->reply_code;
}

txbox_code txbox_frame_error(const txbox_frame *frame, txbox_error *err)
{
    amqp_bytes_t reply = frame->method.id == AMQP_CHANNEL_CLOSE_METHOD
                             ? ((const amqp_channel_close_t *)frame->method.decoded)->reply_text
                             : ((const amqp_connection_close_t *)frame->method.decoded)->reply_text;
    txbox_buffer text = {0};
    txbox_text_escape(&text, txbox_from_amqp(reply), TXBOX_AMQP_NAME_MAX);
    txbox_error_set(err, TXBOX_UNAVAILABLE, "%s", text.data);
    txbox_buffer_free(&text);
    return TXBOX_UNAVAILABLE;
}

static txbox_code heed_connection(txbox_link *link, const txbox_frame *frame, txbox_error *err)
{
    if (frame->method.id == AMQP_CONNECTION_CLOSE_METHOD) {
        txbox_link_send(link, 0, CONNECTION_CLOSE_OK, connection_close_ok, 0);
        write_some(link, err);
        return txbox_frame_error(frame, err);
    }
    if (frame->method.id == AMQP_CONNECTION_BLOCKED_METHOD) {
        amqp_bytes_t reason = ((const amqp_connection_blocked_t *)frame->method.decoded)->reason;
        link->is_blocked = true;
        snprintf(link->alarm, sizeof link->alarm, "%.*s", (int)reason.len,
                 txbox_from_amqp(reason).data);
        txbox_log(TXBOX_LOG_WARN, "broker.blocked", NULL,
                  "RabbitMQ at %s takes no messages for now: %s", link->peer, link->alarm);
    } else if (frame->method.id == AMQP_CONNECTION_UNBLOCKED_METHOD) {
        link->is_blocked = false;
        txbox_log(TXBOX_LOG_INFO, "broker.unblocked", NULL, "RabbitMQ at %s takes messages again",
                  link->peer);
    }
    return TXBOX_OK;
}

static bool decode_method(txbox_link *link, txbox_frame *frame)
{
    txbox_reader fields = {frame->payload};
    frame->method.id = (amqp_method_number_t)txbox_read_number(&fields, METHOD_ID_SIZE);
    recycle_amqp_pool(&link->pool);
    return amqp_decode_method(frame->method.id, &link->pool, txbox_to_amqp(fields.rest),
                              &frame->method.decoded) == AMQP_STATUS_OK;
}

txbox_code txbox_link_next(txbox_link *link, txbox_frame *frame, txbox_error *err)
{
    *frame = (txbox_frame){0};
    if (link->in.size - link->in_taken < TXBOX_FRAME_OVERHEAD - 1)
        return TXBOX_OK;
    txbox_reader in = {{link->in.data + link->in_taken, link->in.size - link->in_taken}};
    uint8_t type = (uint8_t)txbox_read_number(&in, 1);
    frame->channel = (uint16_t)txbox_read_number(&in, 2);
    size_t size = txbox_read_number(&in, 4);
    if (type == 0 || type > AMQP_FRAME_HEARTBEAT || size > INCOMING_FRAME_MAX)
        return txbox_error_set(err, TXBOX_UNAVAILABLE,
                               "the answer is not AMQP 0-9-1; check the port, and amqp or amqps");
    if (in.rest.size <= size)
        return TXBOX_OK;

    link->in_taken += size + TXBOX_FRAME_OVERHEAD;
    frame->type = type;
    frame->payload = txbox_read_bytes(&in, size);
    if (txbox_read_number(&in, 1) != AMQP_FRAME_END ||
        (type == AMQP_FRAME_METHOD && !decode_method(link, frame)))
        return txbox_error_set(err, TXBOX_UNAVAILABLE, "it sent a malformed frame");
    return frame->channel == 0 ? heed_connection(link, frame, err) : TXBOX_OK;
}

txbox_code txbox_link_await(txbox_link *link, amqp_method_number_t id, int64_t deadline_us,
                            txbox_frame *frame, txbox_error *err)
{
    txbox_code rc;
    while ((rc = txbox_link_next(link, frame, err)) == TXBOX_OK && frame->method.id != id) {
        if (txbox_frame_refusal(frame) != 0) {
            txbox_link_send(link, frame->channel, CHANNEL_CLOSE_OK, channel_close_ok, 0);
            return txbox_frame_error(frame, err);
        }
        if (frame->type == 0 && txbox_link_pump_for_answer(link, deadline_us, err) != TXBOX_OK)
            return err->code;
    }
    return rc;
}
