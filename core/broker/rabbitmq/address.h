/* What `broker.url` says: amqp[s]://[USER[:PASSWORD]@]HOST[:PORT][,...][/VHOST] */
#pragma once

#include "core/base/error.h"
#include "core/base/settings.h"

enum { TXBOX_ADDRESS_HOSTS_MAX = 32 };

typedef struct {
    bool tls;
    const char *user, *password; /* NULL if neither the URL nor a setting has one */
    const char *vhost;
    size_t host_count;
    struct {
        const char *name;
        int port;
    } hosts[TXBOX_ADDRESS_HOSTS_MAX];
    char *text; /* the strings above point into it */
} txbox_address;

/* An error quotes no part of the URL, since in a malformed one any part may be the password.
 * Free the address even after an error. */
txbox_code txbox_address_parse(txbox_address *address, const txbox_settings *settings,
                               txbox_error *err);
void txbox_address_free(txbox_address *address);
