#include "core/broker/rabbitmq/socket.h"

#include "core/base/clock.h"
#include "core/broker/rabbitmq/resolve.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <poll.h>
#include <unistd.h>

short txbox_socket_wait(txbox_socket *self, short events, int other_fd, int64_t until_us)
{
    if (events & POLLIN && self->tls != NULL && SSL_pending(self->tls) > 0)
        return POLLIN;
    struct timespec wait = txbox_timespec(until_us - txbox_now_us());
    struct pollfd watched[] = {{self->fd, events}, {other_fd, POLLIN}};
    ppoll(watched, 2, &wait, NULL);
    return watched[0].revents;
}

static txbox_code await(txbox_socket *self, short events, int64_t deadline_us, txbox_error *err)
{
    while (txbox_socket_wait(self, events, -1, deadline_us) == 0) {
        if (txbox_now_us() >= deadline_us)
            return txbox_error_set(err, TXBOX_TIMEOUT, "no answer in time");
    }
    return TXBOX_OK;
}

static txbox_code lost(txbox_error *err, int cause)
{
    return txbox_error_set(err, TXBOX_UNAVAILABLE, "%s", strerror(cause));
}

static txbox_code connect_to(txbox_socket *self, const struct addrinfo *address,
                             int64_t deadline_us, txbox_error *err)
{
    self->fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (self->fd < 0)
        return lost(err, errno);
    setsockopt(self->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (connect(self->fd, address->ai_addr, address->ai_addrlen) != 0 && errno != EINPROGRESS)
        return lost(err, errno);
    if (await(self, POLLOUT, deadline_us, err) != TXBOX_OK)
        return err->code;
    int cause = 0;
    getsockopt(self->fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    return cause == 0 ? TXBOX_OK : lost(err, cause);
}

static txbox_code shake_hands(txbox_socket *self, int64_t deadline_us, txbox_error *err)
{
    ERR_clear_error();
    for (int result; (result = SSL_connect(self->tls)) != 1;) {
        short events;
        if (txbox_tls_awaits(self->tls, result, &events, err) != TXBOX_OK ||
            await(self, events, deadline_us, err) != TXBOX_OK)
            return err->code;
    }
    return TXBOX_OK;
}

txbox_code txbox_socket_open(txbox_socket *self, const char *host, int port, SSL_CTX *tls,
                             int64_t deadline_us, txbox_error *err)
{
    *self = (txbox_socket){.fd = -1};
    struct addrinfo *found;
    txbox_code rc = txbox_resolve(host, port, deadline_us, &found, err);
    if (rc != TXBOX_OK)
        return rc;
    for (const struct addrinfo *address = found; address != NULL; address = address->ai_next) {
        /* A silent address must leave time for the next. */
        int64_t spared_us = address->ai_next != NULL ? (deadline_us - txbox_now_us()) / 2 : 0;
        rc = connect_to(self, address, deadline_us - spared_us, err);
        if (rc == TXBOX_OK)
            break;
        txbox_socket_close(self);
    }
    freeaddrinfo(found);
    if (rc != TXBOX_OK || tls == NULL)
        return rc;
    self->tls = txbox_tls_session(tls, self->fd, host);
    return shake_hands(self, deadline_us, err);
}

static txbox_code plain_outcome(ssize_t moved, size_t *count, txbox_error *err)
{
    *count = moved > 0 ? (size_t)moved : 0;
    if (moved == 0)
        return txbox_error_set(err, TXBOX_UNAVAILABLE, "the connection was closed");
    return moved > 0 || errno == EAGAIN || errno == EINTR ? TXBOX_OK : lost(err, errno);
}

static txbox_code tls_outcome(SSL *tls, int result, size_t *count, txbox_error *err)
{
    if (result == 1)
        return TXBOX_OK;
    *count = 0;
    return txbox_tls_awaits(tls, result, &(short){0}, err);
}

txbox_code txbox_socket_write(txbox_socket *self, txbox_bytes data, size_t *count, txbox_error *err)
{
    if (self->tls == NULL)
        return plain_outcome(send(self->fd, data.data, data.size, MSG_NOSIGNAL), count, err);
    ERR_clear_error();
    return tls_outcome(self->tls, SSL_write_ex(self->tls, data.data, data.size, count), count, err);
}

txbox_code txbox_socket_read(txbox_socket *self, char *space, size_t size, size_t *count,
                             txbox_error *err)
{
    if (self->tls == NULL)
        return plain_outcome(recv(self->fd, space, size, 0), count, err);
    ERR_clear_error();
    return tls_outcome(self->tls, SSL_read_ex(self->tls, space, size, count), count, err);
}

void txbox_socket_close(txbox_socket *self)
{
    SSL_free(self->tls);
    if (self->fd >= 0) {
        setsockopt(self->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
        close(self->fd);
    }
    *self = (txbox_socket){.fd = -1};
}
