/* A TCP proxy on loopback that plays a bad network. */
#ifndef SUPPORT_PROXY_H
#define SUPPORT_PROXY_H

#include <sys/types.h>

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

/* Holds each packet back for this long; 0 ends that. */
void proxy_delay(test_proxy *proxy, int delay_ms);
/* Closes every connection, and leads new ones to another loopback port. */
void proxy_redirect(test_proxy *proxy, int port);

/* A trap stops a conversation at an exact step. What came before the step is passed on, the victim
 * is killed, and the connection is closed. */
typedef struct {
    enum {
        AT_REQUEST, /* the client sends `bytes` */
        AT_ANSWER,  /* the server has got them, and answers */
        AT_ARRIVAL, /* the server sends `bytes` */
    } moment;
    const char *bytes;
    size_t size;        /* 0 matches every packet */
    size_t offset;      /* in the packet; 0 is anywhere */
    size_t all_but;     /* if not 0, the step is this many bytes from the packet's end */
    const char *answer; /* for AT_ANSWER: only one that has this in it; NULL for any */
    int skip;           /* matching packets to let by first */
    int repeats;        /* times that it springs after the first */
    const char *client; /* only connections with this in their first packet; NULL for all */
    pid_t victim;       /* 0 for none */
} proxy_trap;

void proxy_set_trap(test_proxy *proxy, proxy_trap trap);
bool proxy_trap_has_sprung(test_proxy *proxy);
void proxy_remove_trap(test_proxy *proxy);

/* How many connections it has accepted. */
int proxy_connections(test_proxy *proxy);

#endif
