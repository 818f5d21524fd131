/* A route in this process: the state of its thread, and what that shares with the main one. */
#pragma once

#include "core/base/waker.h"
#include "core/resilience/token_bucket.h"
#include "core/service/health.h"
#include "core/store/db.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct txbox_route {
    int64_t id;
    char *name;
    const char *relay_id;
    txbox_waker waker;
    pthread_t thread;

    /* Orders to the thread. Wake it after a change. */
    _Atomic int64_t lease_until_ms; /* by txbox_now_ms() */
    atomic_bool may_work;
    atomic_bool should_relieve; /* the leader is cut off from the broker: try it from here */
    atomic_bool is_stopping;

    /* News from the thread. */
    _Atomic int64_t beat_due_ms;         /* past it, the thread is wedged */
    _Atomic int64_t connecting_since_ms; /* to the broker, as leader; else INT64_MAX */
    atomic_bool can_relieve;
    atomic_bool is_working;
    atomic_bool has_ended;
    atomic_bool is_misconfigured; /* `error` says how, and no longer changes */
    txbox_error error;

    /* The thread's own. */
    txbox_settings settings;
    txbox_health *health;
    txbox_db *db;
    txbox_token_bucket bucket;
    int timeouts; /* of queries, since the last progress */
    bool has_reached_broker;
} txbox_route;

/* Its thread is not running yet. `relay_id` and `options` must outlive it. */
txbox_route *txbox_route_new(int64_t id, const char *name, const char *relay_id,
                             txbox_options *options);

/* The thread must have ended. */
void txbox_route_free(txbox_route *route);

/* For its own thread: promises to call again within `within_ms`, or else lose the lease. */
void txbox_route_beat(txbox_route *route, int64_t within_ms);
