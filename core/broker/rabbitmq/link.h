/* One AMQP connection, as frames going out and coming in.
 *
 * rabbitmq-c's own connection will not do: its publish blocks with no deadline, it makes three
 * system calls a message, and one header that it cannot decode ends the connection, at every
 * redelivery. So frames are queued in memory here, and moved by txbox_link_pump().
 */
#pragma once

#include "core/broker/rabbitmq/codec.h"
#include "core/broker/rabbitmq/socket.h"

enum {
    TXBOX_FRAME_MAX = 128 * 1024,
    TXBOX_FRAME_OVERHEAD = 8,
};

typedef struct {
    txbox_socket socket;
    char peer[300]; /* HOST:PORT */
    char version[32];
    size_t payload_max; /* of a frame that we send */
    int64_t timeout_us, heartbeat_us;
    int64_t heard_at_us, wrote_at_us;
    uint64_t written; /* bytes, since the start */
    bool is_open;     /* logged in, and no error since */
    bool is_blocked;  /* by a memory or disk alarm */
    char alarm[64];   /* its cause, in RabbitMQ's words */

    txbox_buffer out, in;
    size_t out_taken, in_taken;
    amqp_pool_t pool;
    char scratch[TXBOX_FRAME_MAX];
} txbox_link;

/* Borrowed until the next call on the link that takes frames or pumps. */
typedef struct {
    uint8_t type; /* 0 if no whole frame has arrived */
    uint16_t channel;
    txbox_bytes payload;
    amqp_method_t method; /* its id is 0 in other frames */
} txbox_frame;

/* Connects, but does not log in: see login.h. */
txbox_code txbox_link_open(txbox_link **link, const char *host, int port, SSL_CTX *tls,
                           int64_t deadline_us, txbox_error *err);

/* Says goodbye, and waits a moment for the answer, which shows that all before it has arrived. */
void txbox_link_close(txbox_link *link);
void txbox_link_free(txbox_link *link);

/* These queue a frame. txbox_link_send(link, 1, BASIC_ACK, basic_ack, .delivery_tag = 7) */
void txbox_link_add(txbox_link *link, uint8_t type, uint16_t channel, txbox_bytes payload);
void txbox_link_add_method(txbox_link *link, uint16_t channel, amqp_method_number_t id,
                           void *method);
#define txbox_link_send(link, channel, ID, name, ...) \
    txbox_link_add_method(link, channel, AMQP_##ID##_METHOD, &(amqp_##name##_t){__VA_ARGS__})

static inline size_t txbox_link_unsent(const txbox_link *link)
{
    return link->out.size - link->out_taken;
}

/* Writes what it can, waits until something happens, and reads a bounded amount. Keeps up the
 * heartbeat, and fails if the broker's stops. Without `may_read`, TCP holds the broker back. */
txbox_code txbox_link_pump(txbox_link *link, bool may_read, int other_fd, int64_t until_us,
                           txbox_error *err);

/* Pumps once, for an answer that is due by `deadline_us`. */
txbox_code txbox_link_pump_for_answer(txbox_link *link, int64_t deadline_us, txbox_error *err);

/* Takes the next frame that has been read. Fails if the broker has closed the connection. */
txbox_code txbox_link_next(txbox_link *link, txbox_frame *frame, txbox_error *err);

/* Waits for a method, passing over all else. A channel's close ends the wait too: it is answered,
 * it is the frame, and the error has its text. */
txbox_code txbox_link_await(txbox_link *link, amqp_method_number_t id, int64_t deadline_us,
                            txbox_frame *frame, txbox_error *err);

/* The reply code with which the frame closes a channel; 0 if it does not. */
int txbox_frame_refusal(const txbox_frame *frame);

/* Makes an error of a frame that closes a channel or the connection. */
txbox_code txbox_frame_error(const txbox_frame *frame, txbox_error *err);

/* Marks the link as lost, and puts its peer in front of the error. */
txbox_code txbox_link_fail(txbox_link *link, txbox_error *err);
