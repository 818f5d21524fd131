/* A small HTTP server. It has its own threads, so it answers while the rest is stalled. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/error.h"

#include <jansson.h>

typedef struct txbox_http_server txbox_http_server;

/* One request and its reply. Everything in it is valid until the handler returns. */
typedef struct txbox_http_call txbox_http_call;

typedef struct {
    const char *method;
    const char *path;
    txbox_bytes body; /* a request of over 64 KiB gets 413 without reaching the handler */
} txbox_http_request;

/* Runs on the connection's own thread, and must reply once. */
typedef void (*txbox_http_handler)(txbox_http_call *call, const txbox_http_request *request,
                                   void *user);

/* `listen` is HOST:PORT or [HOST]:PORT. Port 0 takes any free one. */
txbox_code txbox_http_start(txbox_http_server **server, const char *listen,
                            txbox_http_handler handler, void *user, txbox_error *err);
int txbox_http_port(const txbox_http_server *server);

/* Waits for running handlers. */
void txbox_http_stop(txbox_http_server *server);

/* NULL if the request has none of that name. */
const char *txbox_http_header(const txbox_http_call *call, const char *name);

/* The query's parameters, as an object of strings. Caller frees. NULL if one is repeated, or is
 * not text. */
json_t *txbox_http_query(const txbox_http_call *call);

/* Copies `body`. `headers` is name, value, ..., NULL; it may be NULL. */
void txbox_http_reply(txbox_http_call *call, unsigned status, const char *content_type,
                      txbox_bytes body, const char *const *headers);
