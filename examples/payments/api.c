/* POST /payments, on loopback. The Account header stands for whatever authenticates the caller. */
#include "accept.h"

#include <arpa/inet.h>
#include <jansson.h>
#include <microhttpd.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    char data[1024];
    size_t size; /* can be more than fits */
} upload;

/* NULL unless it is 1 to 255 printable ASCII characters. */
static const char *header(struct MHD_Connection *connection, const char *name)
{
    const char *value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
    size_t length = 0;
    while (value != NULL && value[length] >= ' ' && value[length] <= '~')
        length++;
    return length > 0 && length <= 255 && value[length] == '\0' ? value : NULL;
}

static bool read_amount(json_t *json, order *o)
{
    return json_unpack(json, "{s:I, s:s}", "cents", &o->cents, "currency", &o->currency) == 0 &&
           o->cents > 0 && strlen(o->currency) == 3 &&
           strspn(o->currency, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == 3;
}

static response post_payment(struct MHD_Connection *connection, const upload *body)
{
    order o = {header(connection, "Account"), header(connection, "Idempotency-Key")};
    if (o.account == NULL || o.idempotency_key == NULL)
        return refuse(400, "send the headers Account and Idempotency-Key, in ASCII", 0);
    if (body->size > sizeof body->data)
        return refuse(413, "the body is over 1 KiB", 0);

    json_t *json = json_loadb(body->data, body->size, JSON_REJECT_DUPLICATES, NULL);
    response r = refuse(400, "send JSON with cents above 0 and a currency such as USD", 0);
    if (read_amount(json, &o)) {
        PGconn *db = PQconnectdb(getenv("TXBOX_DATABASE_URL")); /* a real service has a pool */
        r = accept_order(db, &o);
        PQfinish(db);
    }
    json_decref(json);
    return r;
}

static enum MHD_Result send_response(struct MHD_Connection *connection, response r)
{
    struct MHD_Response *out =
        MHD_create_response_from_buffer(strlen(r.body), r.body, MHD_RESPMEM_MUST_COPY);
    MHD_add_response_header(out, "Content-Type", "application/json");
    if (r.retry_after_s > 0) {
        char seconds[16];
        snprintf(seconds, sizeof seconds, "%d", r.retry_after_s);
        MHD_add_response_header(out, "Retry-After", seconds);
    }
    enum MHD_Result result = MHD_queue_response(connection, r.status, out);
    MHD_destroy_response(out);
    return result;
}

/* Called once for the headers, once for each piece of the body, and once more at its end. */
static enum MHD_Result serve(void *user, struct MHD_Connection *connection, const char *path,
                             const char *method, const char *version, const char *piece,
                             size_t *piece_size, void **state)
{
    (void)user, (void)version;
    upload *body = *state;
    if (body == NULL) {
        *state = calloc(1, sizeof *body);
        return *state != NULL ? MHD_YES : MHD_NO;
    }
    if (*piece_size > 0) {
        if (body->size + *piece_size <= sizeof body->data)
            memcpy(body->data + body->size, piece, *piece_size);
        body->size += *piece_size;
        *piece_size = 0;
        return MHD_YES;
    }
    bool is_known = strcmp(method, "POST") == 0 && strcmp(path, "/payments") == 0;
    return send_response(connection, is_known ? post_payment(connection, body)
                                              : refuse(404, "try POST /payments", 0));
}

static void free_upload(void *user, struct MHD_Connection *connection, void **state,
                        enum MHD_RequestTerminationCode why)
{
    (void)user, (void)connection, (void)why;
    free(*state);
}

int main(int argc, char **argv)
{
    if (argc != 2 || !getenv("TXBOX_DATABASE_URL") || !getenv("PAYMENTS_TOPIC")) {
        fputs("usage: TXBOX_DATABASE_URL=... PAYMENTS_TOPIC=... payments_api PORT\n", stderr);
        return 2;
    }
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigaddset(&stop, SIGINT);
    sigprocmask(SIG_BLOCK, &stop, NULL);

    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(strtol(argv[1], NULL, 10)),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct MHD_Daemon *server = MHD_start_daemon(
        MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ERROR_LOG, 0,
        NULL, NULL, serve, NULL, MHD_OPTION_SOCK_ADDR, &address, MHD_OPTION_CONNECTION_LIMIT, 32U,
        MHD_OPTION_CONNECTION_TIMEOUT, 30U, MHD_OPTION_NOTIFY_COMPLETED, free_upload, NULL,
        MHD_OPTION_END);
    if (server == NULL)
        return 1;
    int received;
    sigwait(&stop, &received);
    MHD_stop_daemon(server);
    return 0;
}
