/* A network with a round trip of at least `round_trip_us`, between two ports of loopback. */
#include "bench/tool/tool.h"

#include "core/base/memory.h"
#include "core/base/thread.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { CHUNK_BYTES = 4 * 1024 * 1024 };

typedef struct {
    int from, to;
} direction;

static struct sockaddr_in loopback(int64_t port)
{
    return (struct sockaddr_in){AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}};
}

static void *carry(void *argument)
{
    direction *way = argument;
    useconds_t delay_us = (useconds_t)number_of("round_trip_us") / 2;
    char *chunk = txbox_alloc(CHUNK_BYTES, 1);
    setsockopt(way->to, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    for (ssize_t size; (size = read(way->from, chunk, CHUNK_BYTES)) > 0;) {
        usleep(delay_us);
        if (send(way->to, chunk, (size_t)size, MSG_NOSIGNAL) != size)
            break;
    }
    shutdown(way->to, SHUT_RDWR);
    free(chunk);
    free(way);
    return NULL;
}

static void start_carrying(int from, int to)
{
    direction *way = txbox_alloc(1, sizeof *way);
    *way = (direction){from, to};
    pthread_detach(txbox_thread_start("carry", carry, way));
}

/* Prints the port that leads to `port`. It lasts one run, so it never closes a socket. */
void run_delay(void)
{
    struct sockaddr_in near = loopback(number_of("listen")), far = loopback(number_of("port"));
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&near, sizeof near) != 0 || listen(listener, 128) != 0)
        fail("cannot listen");
    prctl(PR_SET_TIMERSLACK, 1);
    puts(text_of("listen"));
    for (;;) {
        int client = accept(listener, NULL, NULL), server = socket(AF_INET, SOCK_STREAM, 0);
        if (client < 0 || connect(server, (struct sockaddr *)&far, sizeof far) != 0)
            fail("cannot connect");
        start_carrying(client, server);
        start_carrying(server, client);
    }
}
