#include "core/broker/rabbitmq/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>

static const char *take_reason(void)
{
    unsigned long code = ERR_peek_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    ERR_clear_error();
    return reason != NULL ? reason : "the connection was closed";
}

static txbox_code refuse(txbox_error *err, const char *setting, const char *path)
{
    return txbox_error_set(err, TXBOX_INVALID, "%s: cannot use %s: %s", setting, path,
                           take_reason());
}

static txbox_code load_files(SSL_CTX *context, const txbox_settings *settings, txbox_error *err)
{
    const char *ca = settings->broker_ca_file, *cert = settings->broker_cert_file;
    const char *key = settings->broker_key_file;
    if (ca == NULL)
        SSL_CTX_set_default_verify_paths(context);
    else if (SSL_CTX_load_verify_file(context, ca) != 1)
        return refuse(err, "broker.ca_file", ca);

    if (cert != NULL && SSL_CTX_use_certificate_chain_file(context, cert) != 1)
        return refuse(err, "broker.cert_file", cert);
    /* Without a passphrase to try, OpenSSL would ask for one at the terminal. */
    SSL_CTX_set_default_passwd_cb_userdata(context, "");
    if (key != NULL && (SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) != 1 ||
                        SSL_CTX_check_private_key(context) != 1))
        return refuse(err, "broker.key_file", key);
    return TXBOX_OK;
}

txbox_code txbox_tls_context(SSL_CTX **context, const txbox_settings *settings, txbox_error *err)
{
    ERR_clear_error();
    *context = SSL_CTX_new(TLS_client_method());
    if (*context == NULL)
        return txbox_error_set(err, TXBOX_INVALID, "TLS is not available: %s", take_reason());
    if (SSL_CTX_get_min_proto_version(*context) < TLS1_2_VERSION)
        SSL_CTX_set_min_proto_version(*context, TLS1_2_VERSION);
    SSL_CTX_set_verify(*context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_mode(*context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    return load_files(*context, settings, err);
}

/* OpenSSL's own socket writer raises SIGPIPE, which would end the program that we are part of. */
static BIO_METHOD *quiet_writer;

static int write_quietly(BIO *writer, const char *data, int size)
{
    int fd = (int)BIO_get_fd(BIO_get_data(writer), NULL);
    int sent = (int)send(fd, data, (size_t)size, MSG_NOSIGNAL);
    BIO_clear_retry_flags(writer);
    if (sent < 0 && BIO_sock_should_retry(sent))
        BIO_set_retry_write(writer);
    return sent;
}

static long control_writer(BIO *writer, int command, long number, void *pointer)
{
    (void)writer, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static void define_quiet_writer(void)
{
    quiet_writer = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "quiet writer");
    BIO_meth_set_write(quiet_writer, write_quietly);
    BIO_meth_set_ctrl(quiet_writer, control_writer);
}

SSL *txbox_tls_session(SSL_CTX *context, int fd, const char *host)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, define_quiet_writer);

    SSL *session = SSL_new(context);
    BIO *reader = BIO_new_socket(fd, BIO_NOCLOSE), *writer = BIO_new(quiet_writer);
    if (session == NULL || reader == NULL || writer == NULL)
        abort();
    BIO_set_data(writer, reader);
    BIO_set_init(writer, 1);
    SSL_set_bio(session, reader, writer);

    bool is_address = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host) == 1;
    if (!is_address) {
        SSL_set_hostflags(session, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
        if (SSL_set1_host(session, host) != 1)
            abort();
        SSL_set_tlsext_host_name(session, host);
    }
    return session;
}

txbox_code txbox_tls_awaits(SSL *session, int result, short *events, txbox_error *err)
{
    int status = SSL_get_error(session, result);
    *events = status == SSL_ERROR_WANT_WRITE ? POLLOUT : POLLIN;
    if (status == SSL_ERROR_WANT_READ || status == SSL_ERROR_WANT_WRITE)
        return TXBOX_OK;

    const char *reason = take_reason();
    long verdict = SSL_get_verify_result(session);
    if (verdict != X509_V_OK)
        return txbox_error_set(err, TXBOX_UNAVAILABLE,
                               "its certificate is not trusted: %s (see broker.ca_file)",
                               X509_verify_cert_error_string(verdict));
    return txbox_error_set(err, TXBOX_UNAVAILABLE, "TLS: %s", reason);
}
