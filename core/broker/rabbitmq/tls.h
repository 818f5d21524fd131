/* TLS 1.2 or later, always verified. */
#pragma once

#include "core/base/error.h"
#include "core/base/settings.h"

#include <openssl/ssl.h>

/* Reads the certificate files; a bad one is TXBOX_INVALID. The caller calls SSL_CTX_free(). */
txbox_code txbox_tls_context(SSL_CTX **context, const txbox_settings *settings, txbox_error *err);

/* A client session on `fd` that accepts only a certificate for `host`. */
SSL *txbox_tls_session(SSL_CTX *context, int fd, const char *host);

/* After an SSL call that gave `result`: sets the poll() events to wait for, or else fails. */
txbox_code txbox_tls_awaits(SSL *session, int result, short *events, txbox_error *err);
