#include "core/http/server.h"

#include "core/base/memory.h"
#include "core/base/text.h"

#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <netinet/in.h>
#include <unistd.h>

enum { BODY_MAX = 64 * 1024, CONNECTIONS_MAX = 128, IDLE_TIMEOUT_S = 30 };

struct txbox_http_server {
    struct MHD_Daemon *daemon;
    txbox_http_handler handler;
    void *user;
    int port;
};

struct txbox_http_call {
    struct MHD_Connection *connection;
    txbox_buffer body;
    enum MHD_Result replied;
};

const char *txbox_http_header(const txbox_http_call *call, const char *name)
{
    return MHD_lookup_connection_value(call->connection, MHD_HEADER_KIND, name);
}

static enum MHD_Result add_parameter(void *query, enum MHD_ValueKind kind, const char *name,
                                     size_t name_size, const char *value, size_t value_size)
{
    (void)kind;
    if (txbox_text_is_valid((txbox_bytes){name, name_size}) &&
        txbox_text_is_valid((txbox_bytes){value, value_size}))
        json_object_set_new(query, name, json_string(value != NULL ? value : ""));
    return MHD_YES;
}

json_t *txbox_http_query(const txbox_http_call *call)
{
    json_t *query = json_object();
    int given =
        MHD_get_connection_values_n(call->connection, MHD_GET_ARGUMENT_KIND, add_parameter, query);
    if ((size_t)given == json_object_size(query))
        return query;
    json_decref(query);
    return NULL;
}

void txbox_http_reply(txbox_http_call *call, unsigned status, const char *content_type,
                      txbox_bytes body, const char *const *headers)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(body.size, (void *)body.data, MHD_RESPMEM_MUST_COPY);
    if (response == NULL)
        return;
    MHD_add_response_header(response, "Content-Type", content_type);
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    for (; headers != NULL && headers[0] != NULL; headers += 2)
        MHD_add_response_header(response, headers[0], headers[1]);
    call->replied = MHD_queue_response(call->connection, status, response);
    MHD_destroy_response(response);
}

static enum MHD_Result check_stated_size(txbox_http_call *call)
{
    const char *stated = txbox_http_header(call, "Content-Length");
    if (stated == NULL || strtoull(stated, NULL, 10) <= BODY_MAX)
        return MHD_YES;
    txbox_http_reply(call, MHD_HTTP_CONTENT_TOO_LARGE, "text/plain",
                     txbox_bytes_of("the body is larger than 64 KiB\n"), NULL);
    return call->replied;
}

/* Called for the headers, for each piece of the body, and once more at its end. */
static enum MHD_Result on_request(void *user, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *piece,
                                  size_t *piece_size, void **state)
{
    (void)version;
    const txbox_http_server *server = user;
    txbox_http_call *call = *state;
    if (call == NULL) {
        *state = call = txbox_alloc(1, sizeof *call);
        call->connection = connection;
        return check_stated_size(call);
    }
    if (*piece_size > 0) {
        if (call->body.size + *piece_size > BODY_MAX)
            return MHD_NO;
        txbox_buffer_add(&call->body, piece, *piece_size);
        *piece_size = 0;
        return MHD_YES;
    }
    txbox_http_request request = {method, path, txbox_buffer_bytes(&call->body)};
    server->handler(call, &request, server->user);
    return call->replied;
}

static void on_request_end(void *user, struct MHD_Connection *connection, void **state,
                           enum MHD_RequestTerminationCode how)
{
    (void)user;
    (void)connection;
    (void)how;
    txbox_http_call *call = *state;
    if (call != NULL)
        txbox_buffer_free(&call->body);
    free(call);
    *state = NULL;
}

static txbox_code resolve(const char *listen, struct addrinfo **address, txbox_error *err)
{
    const char *colon = strrchr(listen, ':');
    char *end = NULL;
    if (colon == NULL || colon == listen || strtoul(colon + 1, &end, 10) > UINT16_MAX ||
        end == colon + 1 || *end != '\0')
        return txbox_error_set(err, TXBOX_INVALID,
                               "write HOST:PORT, such as 127.0.0.1:9464, or 0.0.0.0:9464 for "
                               "every interface");

    int brackets = listen[0] == '[' && colon[-1] == ']';
    char *host = txbox_format("%.*s", (int)(colon - listen) - 2 * brackets, listen + brackets);
    int failure =
        getaddrinfo(host, colon + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, address);
    free(host);
    return failure ? txbox_error_set(err, TXBOX_INVALID, "%s", gai_strerror(failure)) : TXBOX_OK;
}

/* Bound here because the library does not say why a bind fails. */
static txbox_code open_socket(const struct addrinfo *address, int *fd, int *port, txbox_error *err)
{
    struct sockaddr_in6 bound = {0}; /* an IPv4 address has its port in the same place */
    *fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (*fd >= 0 && setsockopt(*fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(*fd, address->ai_addr, address->ai_addrlen) == 0 && listen(*fd, SOMAXCONN) == 0 &&
        getsockname(*fd, (struct sockaddr *)&bound, &(socklen_t){sizeof bound}) == 0) {
        *port = ntohs(bound.sin6_port);
        return TXBOX_OK;
    }
    txbox_error_set(err, TXBOX_INVALID, "%s", strerror(errno));
    if (*fd >= 0)
        close(*fd);
    return TXBOX_INVALID;
}

txbox_code txbox_http_start(txbox_http_server **server, const char *listen,
                            txbox_http_handler handler, void *user, txbox_error *err)
{
    *server = NULL;
    struct addrinfo *address = NULL;
    int fd = -1, port = 0;
    txbox_code rc = resolve(listen, &address, err);
    if (address != NULL) {
        rc = open_socket(address, &fd, &port, err);
        freeaddrinfo(address);
    }
    if (rc != TXBOX_OK)
        return txbox_error_wrap(err, "cannot listen on \"%s\"", listen);

    txbox_http_server *started = txbox_alloc(1, sizeof *started);
    *started = (txbox_http_server){.handler = handler, .user = user, .port = port};
    started->daemon = MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC, 0, NULL, NULL,
        on_request, started, MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_NOTIFY_COMPLETED,
        on_request_end, NULL, MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX,
        MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_S, MHD_OPTION_END);
    if (started->daemon == NULL) {
        free(started);
        return txbox_error_set(err, TXBOX_INVALID, "cannot start an HTTP server on %s", listen);
    }
    *server = started;
    return TXBOX_OK;
}

int txbox_http_port(const txbox_http_server *server)
{
    return server->port;
}

void txbox_http_stop(txbox_http_server *server)
{
    if (server == NULL)
        return;
    MHD_stop_daemon(server->daemon);
    free(server);
}
