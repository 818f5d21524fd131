/* A TCP proxy on loopback that plays a bad network. */
#ifndef SUPPORT_PROXY_H
#define SUPPORT_PROXY_H

#include "support/server.h"

typedef struct {
    int port;
    const char *url; /* the server's URL, through the proxy */
    struct proxy_state *state;
} test_proxy;

/* For PostgreSQL and RabbitMQ, shared or private. */
test_proxy *proxy_to(const char *url);
/* Kafka tells clients where to connect, so it needs a private server, which names this proxy. */
test_proxy *proxy_to_kafka(const test_server *kafka);

/* Closes every connection, and each new one. */
void proxy_cut(test_proxy *proxy);
/* Holds back all bytes, on new connections too, and closes nothing. */
void proxy_silence(test_proxy *proxy);
/* Ends a cut or a silence. */
void proxy_resume(test_proxy *proxy);
/* The connections open now stay silent for good; new ones are not affected. */
void proxy_strand(test_proxy *proxy);

/* How many connections it has accepted. */
int proxy_connections(test_proxy *proxy);

#endif
