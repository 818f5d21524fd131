/* `broker.url` taken apart: SCHEME://[USER[:PASSWORD]@]HOST[:PORT],...[/PATH]. */
#pragma once

#include "core/base/error.h"
#include "core/base/settings.h"

enum { TXBOX_BROKER_HOSTS_MAX = 64 };

typedef struct {
    bool tls;
    /* Decoded. From the URL, or else `broker.user` and `broker.password`, or else NULL. */
    char *user, *password;
    struct {
        char *name; /* an IPv6 address has no brackets */
        int port;   /* 0 if none was given */
    } hosts[TXBOX_BROKER_HOSTS_MAX];
    size_t host_count; /* at least 1 */
    char *path;        /* decoded, without its slash; NULL if empty */
} txbox_broker_url;

/* Also checks that the TLS settings fit the URL. An error is TXBOX_INVALID, and repeats no part
 * of the URL: in a malformed one, any part could be a piece of the password. */
txbox_code txbox_broker_url_parse(txbox_broker_url *url, const txbox_settings *settings,
                                  txbox_error *err);

/* Safe after an error too. */
void txbox_broker_url_free(txbox_broker_url *url);
