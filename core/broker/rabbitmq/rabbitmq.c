#include "core/broker/rabbitmq/rabbitmq.h"

#include "core/broker/rabbitmq/address.h"
#include "core/broker/rabbitmq/codec.h"
#include "core/broker/rabbitmq/tls.h"

static txbox_code check_tls(const txbox_settings *settings, bool is_on, txbox_error *err)
{
    bool has_files = settings->broker_ca_file != NULL || settings->broker_cert_file != NULL ||
                     settings->broker_key_file != NULL;
    if (!has_files)
        return TXBOX_OK;
    if (!is_on)
        return txbox_error_set(
            err, TXBOX_INVALID,
            "a certificate file is set, but broker.url has no TLS; use amqps://");
    SSL_CTX *context;
    txbox_code rc = txbox_tls_context(&context, settings, err);
    SSL_CTX_free(context);
    return rc;
}

static txbox_code check_settings(const txbox_settings *settings, txbox_error *err)
{
    const char *exchange = settings->rabbitmq_exchange;
    if (exchange == NULL || *exchange == '\0' || strlen(exchange) > TXBOX_AMQP_NAME_MAX)
        return txbox_error_set(err, TXBOX_INVALID, "rabbitmq.exchange must have 1 to %d bytes",
                               TXBOX_AMQP_NAME_MAX);
    txbox_address address;
    txbox_code rc = txbox_address_parse(&address, settings, err);
    if (rc == TXBOX_OK)
        rc = check_tls(settings, address.tls, err);
    txbox_address_free(&address);
    return rc;
}

const txbox_driver txbox_rabbitmq_driver = {
    .scheme = "amqp",
    .check_settings = check_settings,
    .open_sink = txbox_rabbitmq_open_sink,
    .open_source = txbox_rabbitmq_open_source,
    .inspect = txbox_rabbitmq_inspect,
};
