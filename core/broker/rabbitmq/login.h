#pragma once

#include "core/broker/rabbitmq/link.h"
#include "core/broker/url.h"

/* RabbitMQ's own user and password for a first try on one machine. */
static inline const char *txbox_or_guest(const char *credential)
{
    return credential != NULL ? credential : "guest";
}

static inline const char *txbox_vhost(const txbox_broker_url *url)
{
    return url->path != NULL ? url->path : "/";
}

/* Connects to one of the URL's hosts and logs in. Operators see `purpose` in the connection's name.
 * After an error the link is NULL. */
txbox_code txbox_login(txbox_link **link, const txbox_settings *settings, const char *purpose,
                       int64_t deadline_us, txbox_error *err);
