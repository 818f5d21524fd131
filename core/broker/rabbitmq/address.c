/* amqp_parse_url() takes one host, reads a trailing slash as a vhost with no name, and refuses
 * escapes outside ASCII. */
#include "core/broker/rabbitmq/address.h"

#include "core/base/memory.h"
#include "core/broker/rabbitmq/codec.h"

#include <ctype.h>

enum { PORT = 5672, TLS_PORT = 5671, CREDENTIAL_MAX = 32 * 1024 };

static txbox_code refuse(txbox_error *err, const char *fault)
{
    return txbox_error_set(err, TXBOX_INVALID,
                           "broker.url %s; the form is amqp://USER:PASSWORD@HOST:PORT/VHOST",
                           fault);
}

static bool unescape(char *text)
{
    for (char *from = text; text != NULL; text++) {
        if (*from != '%') {
            *text = *from++;
            if (*text == '\0')
                break;
        } else if (isxdigit((unsigned char)from[1]) && isxdigit((unsigned char)from[2])) {
            *text = (char)strtol((char[]){from[1], from[2], '\0'}, NULL, 16);
            from += 3;
            if (*text == '\0')
                return false;
        } else {
            return false;
        }
    }
    return true;
}

/* Ends `text` at `at`, and returns what follows. */
static char *cut(char *at)
{
    if (at == NULL)
        return NULL;
    *at = '\0';
    return at + 1;
}

static txbox_code add_host(txbox_address *address, char *text, txbox_error *err)
{
    text += strspn(text, " ");
    char *after_name = text[0] == '[' ? cut(strchr(++text, ']')) : text;
    if (after_name == NULL || (after_name != text && *after_name != '\0' && *after_name != ':'))
        return refuse(err, "has a malformed IPv6 address");
    char *port_text = cut(strchr(after_name, ':')), *end = "";
    long port = address->tls ? TLS_PORT : PORT;
    if (port_text != NULL)
        port = strtol(port_text, &end, 10);
    if (*end != '\0' || port < 1 || port > UINT16_MAX)
        return refuse(err, "has a port that is not a number from 1 to 65535");
    if (*text == '\0' || strlen(text) > TXBOX_AMQP_NAME_MAX)
        return refuse(err, "lacks a host");
    if (address->host_count == TXBOX_ADDRESS_HOSTS_MAX)
        return refuse(err, "has more than 32 hosts");
    address->hosts[address->host_count].name = text;
    address->hosts[address->host_count++].port = (int)port;
    return TXBOX_OK;
}

static bool is_too_long(const char *text, size_t limit)
{
    return text != NULL && strlen(text) > limit;
}

txbox_code txbox_address_parse(txbox_address *address, const txbox_settings *settings,
                               txbox_error *err)
{
    *address = (txbox_address){.text = txbox_strdup(settings->broker_url)};
    char *hosts = strstr(address->text, "://") + 3, *user = NULL, *password = NULL;
    address->tls = strncasecmp(address->text, "amqps", 5) == 0;
    if (strchr(hosts, '@') != NULL) {
        user = hosts;
        hosts = cut(strrchr(user, '@'));
        if (strchr(user, '/') != NULL)
            return refuse(err, "has / before @: write a password's / as %2F, a vhost's @ as %40");
        password = cut(strchr(user, ':'));
    }
    if (strchr(hosts, '?') != NULL)
        return refuse(err, "takes no ?parameters: see broker.timeout and broker.ca_file");
    char *vhost = cut(strchr(hosts, '/'));
    if (!unescape(user) || !unescape(password) || !unescape(vhost))
        return refuse(err, "has a bad escape: write % itself as %25");

    address->user = user != NULL && *user != '\0' ? user : settings->broker_user;
    address->password = password != NULL && *password ? password : settings->broker_password;
    address->vhost = vhost != NULL && *vhost != '\0' ? vhost : "/";
    if (is_too_long(vhost, TXBOX_AMQP_NAME_MAX) || is_too_long(address->user, CREDENTIAL_MAX) ||
        is_too_long(address->password, CREDENTIAL_MAX))
        return refuse(err, "has a vhost, user or password that is too long");
    txbox_code rc = TXBOX_OK;
    while (hosts != NULL && rc == TXBOX_OK)
        rc = add_host(address, strsep(&hosts, ","), err);
    return rc;
}

void txbox_address_free(txbox_address *address)
{
    free(address->text);
}
