/* caller_program, the HTTP service that it calls, and ways to look at both. */
#pragma once

#include "core/http/server.h"
#include "support/test.h"

#include <pthread.h>
#include <stdatomic.h>

enum { CALLS_MAX = 4000 };

typedef struct {
    char id[32], key[40];
    int64_t at_ms, time_left_ms;
    int in_flight; /* when it came, with itself */
} seen_call;

typedef struct {
    fixture *f;
    const char *consumer, *topic;
    int metrics_port; /* of the latest process */

    /* The service answers a payload with "poison" 500, with "declined" 422, and others `status`.
     * It answers the first call for a payload with "busy" 429 and Retry-After: 2. */
    atomic_int status;
    atomic_bool holds; /* no reply until this is cleared */
    atomic_int in_flight, most_in_flight;

    /* With a capacity, it serves that many at once, each for `takes_ms`. The rest queue. */
    atomic_int capacity, takes_ms;
    int queued, served;
    pthread_cond_t has_served;

    int port;
    txbox_http_server *server;
    pthread_mutex_t lock;
    seen_call calls[CALLS_MAX];
    atomic_int call_count;
} scene;

/* The service is up, and waits are short. Change settings with fixture_set(), then start. */
scene *new_scene(fixture *f);
/* From now on the service answers nothing, and callers wait for minutes. */
void hold_replies(scene *s);

void start_service(scene *s);
void stop_service(scene *s);

test_process *start_caller(scene *s);
/* The same with one more variable, which later processes do not get. */
test_process *start_caller_with(scene *s, const char *variable);
void wait_until_ready(const scene *s);

void assert_workers_within(test_process *caller, int most);

/* Must exit cleanly with no permit held and no connection left, having applied keys in order. */
void stop_caller(scene *s, test_process *caller);

/* Ids are PREFIX1 to PREFIXcount, spread over `keys` keys. */
void send_messages(scene *s, const char *prefix, int count, int keys, const char *payload);

int calls_for(const scene *s, const char *id);
/* The nth call for a message, from 0. */
seen_call call_for(scene *s, const char *id, int nth);

void wait_for_applied(scene *s, int count);

/* Every applied message was on its first attempt. */
void assert_no_attempt_was_spent(scene *s);

int64_t count_parked(scene *s, const char *condition);

/* The sum of the series that begin with txbox_NAME and have `label` in them. */
double metric(scene *s, const char *name, const char *label);

void set_live(scene *s, const char *name, const char *value);
