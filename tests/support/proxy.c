#include "support/proxy.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "support/lifetime.h"
#include "support/url.h"

enum { ENDS_MAX = 256, BUFFER_BYTES = 32768, GREETING_BYTES = 128, TICK_MS = 20 };

typedef enum { FORWARDING, SILENT, CUT, ENDING } proxy_mode;

/* One socket, and what was read from it for its peer. End 2n is a client, and 2n + 1 its server. */
typedef struct {
    int fd;
    bool stranded;
    bool owes_trapped_answer;
    int64_t held_until_ms;
    size_t sent, size, greeting_size;
    char greeting[GREETING_BYTES];
    char buffer[BUFFER_BYTES];
} end;

/* The thread holds the lock except while it polls, so a change of mode applies at once. */
typedef struct proxy_state {
    pthread_t thread;
    pthread_mutex_t lock;
    proxy_mode mode;
    int listener, target_port, accepted, delay_ms;
    proxy_trap trap;
    bool trap_is_set, trap_has_sprung;
    end ends[ENDS_MAX];
} proxy_state;

static struct sockaddr_in loopback(int port)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)port),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static void close_pair(proxy_state *p, int either)
{
    for (int i = either & ~1; i <= (either | 1); i++) {
        if (p->ends[i].fd >= 0)
            close(p->ends[i].fd);
        p->ends[i].fd = -1;
        p->ends[i].sent = p->ends[i].size = p->ends[i].greeting_size = 0;
        p->ends[i].stranded = p->ends[i].owes_trapped_answer = false;
        p->ends[i].held_until_ms = 0;
    }
}

static void accept_client(proxy_state *p)
{
    int client = accept4(p->listener, NULL, NULL, SOCK_CLOEXEC), slot = 0;
    if (client < 0)
        return;
    p->accepted++;
    while (slot < ENDS_MAX && p->ends[slot].fd >= 0)
        slot += 2;
    if (slot == ENDS_MAX || p->mode == CUT) {
        close(client);
        return;
    }
    struct sockaddr_in target = loopback(p->target_port);
    int server = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    p->ends[slot].fd = client;
    p->ends[slot + 1].fd = server;
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (connect(server, (struct sockaddr *)&target, sizeof target) != 0)
        close_pair(p, slot);
}

static bool flows(const proxy_state *p, int i)
{
    const end *from = &p->ends[i];
    return p->mode == FORWARDING && from->fd >= 0 && !from->stranded &&
           (p->delay_ms == 0 || from->held_until_ms <= now_ms());
}

static const char *find_bytes(const proxy_trap *trap, const end *from)
{
    size_t size = trap->size;
    if (trap->offset == 0)
        return memmem(from->buffer, from->size, trap->bytes, size);
    const char *place = from->buffer + trap->offset;
    return trap->offset + size <= from->size && !memcmp(place, trap->bytes, size) ? place : NULL;
}

/* Where the packet that an end has just read springs the trap, or NULL. */
static const char *find_step(proxy_state *p, int i)
{
    proxy_trap *trap = &p->trap;
    const end *client = &p->ends[i & ~1];
    const end *from = &p->ends[i];
    const char *answer = trap->answer != NULL ? trap->answer : "";
    if (from->owes_trapped_answer)
        return memmem(from->buffer, from->size, answer, strlen(answer));
    if ((i & 1) != (trap->moment == AT_ARRIVAL))
        return NULL;
    if (trap->client != NULL &&
        !memmem(client->greeting, client->greeting_size, trap->client, strlen(trap->client)))
        return NULL;
    const char *step = find_bytes(trap, from);
    if (step == NULL || trap->skip-- > 0)
        return NULL;
    if (trap->all_but > 0 && trap->all_but < from->size)
        return from->buffer + from->size - trap->all_but;
    if (trap->moment != AT_ANSWER)
        return step;
    p->ends[i ^ 1].owes_trapped_answer = true;
    return NULL;
}

static bool springs_trap(proxy_state *p, int i)
{
    const char *step = p->trap_is_set ? find_step(p, i) : NULL;
    if (step == NULL)
        return false;
    if (p->trap.victim != 0)
        kill(p->trap.victim, SIGKILL);
    send(p->ends[i ^ 1].fd, p->ends[i].buffer, (size_t)(step - p->ends[i].buffer),
         MSG_DONTWAIT | MSG_NOSIGNAL);
    p->trap_is_set = p->trap.repeats-- > 0;
    p->trap_has_sprung = !p->trap_is_set;
    return true;
}

static void keep_greeting(end *from)
{
    from->greeting_size = from->size < GREETING_BYTES ? from->size : GREETING_BYTES;
    memcpy(from->greeting, from->buffer, from->greeting_size);
}

/* Moves bytes from an end to its peer. False once the connection is over. */
static bool forward(proxy_state *p, int i)
{
    end *from = &p->ends[i];
    const end *to = &p->ends[i ^ 1];
    if (from->sent == from->size) {
        ssize_t received = recv(from->fd, from->buffer, BUFFER_BYTES, MSG_DONTWAIT);
        if (received <= 0)
            return received < 0 && errno == EAGAIN;
        from->sent = 0;
        from->size = (size_t)received;
        if (from->greeting_size == 0)
            keep_greeting(from);
        if (springs_trap(p, i))
            return false;
        if (p->delay_ms > 0) {
            from->held_until_ms = now_ms() + p->delay_ms;
            return true;
        }
    }
    ssize_t sent = send(to->fd, from->buffer + from->sent, from->size - from->sent,
                        MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EAGAIN;
    from->sent += (size_t)sent;
    return true;
}

static struct pollfd interest(const proxy_state *p, int i)
{
    if (!flows(p, i))
        return (struct pollfd){.fd = -1};
    if (p->ends[i].sent < p->ends[i].size)
        return (struct pollfd){.fd = p->ends[i ^ 1].fd, .events = POLLOUT};
    return (struct pollfd){.fd = p->ends[i].fd, .events = POLLIN};
}

static void *run_proxy(void *state)
{
    proxy_state *p = state;
    struct pollfd waits[ENDS_MAX + 1] = {[ENDS_MAX] = {.fd = p->listener, .events = POLLIN}};
    pthread_mutex_lock(&p->lock);
    while (p->mode != ENDING) {
        for (int i = 0; i < ENDS_MAX; i++)
            waits[i] = interest(p, i);
        pthread_mutex_unlock(&p->lock);
        poll(waits, ENDS_MAX + 1, TICK_MS);
        pthread_mutex_lock(&p->lock);
        for (int i = 0; i < ENDS_MAX; i++)
            if (waits[i].revents && flows(p, i) && !forward(p, i))
                close_pair(p, i);
        if (waits[ENDS_MAX].revents)
            accept_client(p);
    }
    pthread_mutex_unlock(&p->lock);
    return NULL;
}

static void set_mode(proxy_state *p, proxy_mode mode)
{
    pthread_mutex_lock(&p->lock);
    p->mode = mode;
    for (int i = 0; i < ENDS_MAX && (mode == CUT || mode == ENDING); i += 2)
        close_pair(p, i);
    pthread_mutex_unlock(&p->lock);
}

static void end_proxy(void *state)
{
    proxy_state *p = state;
    set_mode(p, ENDING);
    pthread_join(p->thread, NULL);
    set_mode(p, ENDING); /* for a client that was accepted meanwhile */
    close(p->listener);
}

static test_proxy *start_proxy(const char *url, int port, int target_port)
{
    proxy_state *p = test_memory(sizeof *p);
    struct sockaddr_in address = loopback(port);
    pthread_mutex_init(&p->lock, NULL);
    p->target_port = target_port;
    for (int i = 0; i < ENDS_MAX; i++)
        p->ends[i].fd = -1;
    p->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    assert_int_equal(bind(p->listener, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(p->listener, SOMAXCONN), 0);
    assert_int_equal(pthread_create(&p->thread, NULL, run_proxy, p), 0);
    defer(end_proxy, p);

    test_proxy *proxy = test_memory(sizeof *proxy);
    *proxy = (test_proxy){port, url_with_port(url, port), p};
    return proxy;
}

test_proxy *proxy_to(const char *url)
{
    return start_proxy(url, free_port(), url_port(url));
}

test_proxy *proxy_to_kafka(const test_server *kafka)
{
    return start_proxy(kafka->url, server_port(kafka, "proxy_port"),
                       server_port(kafka, "behind_proxy_port"));
}

void proxy_cut(test_proxy *proxy)
{
    set_mode(proxy->state, CUT);
}

void proxy_silence(test_proxy *proxy)
{
    set_mode(proxy->state, SILENT);
}

void proxy_resume(test_proxy *proxy)
{
    set_mode(proxy->state, FORWARDING);
}

void proxy_strand(test_proxy *proxy)
{
    proxy_state *p = proxy->state;
    pthread_mutex_lock(&p->lock);
    for (int i = 0; i < ENDS_MAX; i++)
        p->ends[i].stranded = p->ends[i].fd >= 0;
    pthread_mutex_unlock(&p->lock);
}

void proxy_delay(test_proxy *proxy, int delay_ms)
{
    pthread_mutex_lock(&proxy->state->lock);
    proxy->state->delay_ms = delay_ms;
    pthread_mutex_unlock(&proxy->state->lock);
}

void proxy_redirect(test_proxy *proxy, int port)
{
    proxy_cut(proxy);
    pthread_mutex_lock(&proxy->state->lock);
    proxy->state->target_port = port;
    pthread_mutex_unlock(&proxy->state->lock);
    proxy_resume(proxy);
}

void proxy_set_trap(test_proxy *proxy, proxy_trap trap)
{
    proxy_state *p = proxy->state;
    pthread_mutex_lock(&p->lock);
    p->trap = trap;
    p->trap_is_set = true;
    p->trap_has_sprung = false;
    for (int i = 0; i < ENDS_MAX; i++)
        p->ends[i].owes_trapped_answer = false;
    pthread_mutex_unlock(&p->lock);
}

bool proxy_trap_has_sprung(test_proxy *proxy)
{
    pthread_mutex_lock(&proxy->state->lock);
    bool has_sprung = proxy->state->trap_has_sprung;
    pthread_mutex_unlock(&proxy->state->lock);
    return has_sprung;
}

void proxy_remove_trap(test_proxy *proxy)
{
    pthread_mutex_lock(&proxy->state->lock);
    proxy->state->trap_is_set = false;
    pthread_mutex_unlock(&proxy->state->lock);
}

int proxy_connections(test_proxy *proxy)
{
    pthread_mutex_lock(&proxy->state->lock);
    int accepted = proxy->state->accepted;
    pthread_mutex_unlock(&proxy->state->lock);
    return accepted;
}
