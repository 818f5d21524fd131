/* A TCP connection, with or without TLS, that never blocks. */
#pragma once

#include "core/base/bytes.h"
#include "core/broker/rabbitmq/tls.h"

typedef struct {
    int fd;
    SSL *tls;
} txbox_socket;

/* `tls` is NULL for plain TCP. Close the socket even after an error. */
txbox_code txbox_socket_open(txbox_socket *self, const char *host, int port, SSL_CTX *tls,
                             int64_t deadline_us, txbox_error *err);

/* Each moves what it can at once, which may be nothing. */
txbox_code txbox_socket_write(txbox_socket *self, txbox_bytes data, size_t *count,
                              txbox_error *err);
txbox_code txbox_socket_read(txbox_socket *self, char *space, size_t size, size_t *count,
                             txbox_error *err);

/* Waits for poll() events, or for `other_fd` (-1 if none) to be readable. Returns the socket's. */
short txbox_socket_wait(txbox_socket *self, short events, int other_fd, int64_t until_us);

/* What is still unsent is thrown away, so that it cannot reach the broker long after. */
void txbox_socket_close(txbox_socket *self);
