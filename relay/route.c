#include "relay/route.h"

#include "core/base/clock.h"
#include "core/base/memory.h"
#include "core/base/metrics.h"
#include "core/base/thread.h"
#include "relay/lead.h"
#include "relay/term.h"

enum { STANDBY_MS = 500, RELIEF_JITTER_MS = 2000, BEAT_SLACK_MS = 2000 };

txbox_route *txbox_route_new(int64_t id, const char *name, const char *relay_id,
                             txbox_options *options)
{
    txbox_route *route = txbox_alloc(1, sizeof *route);
    route->id = id;
    route->name = txbox_strdup(name);
    route->relay_id = relay_id;
    route->beat_due_ms = INT64_MAX;
    route->connecting_since_ms = INT64_MAX;
    txbox_waker_init(&route->waker);
    txbox_settings_resolve(&route->settings, options, TXBOX_SCOPE_ROUTE, route->name);
    route->health = txbox_health_new(txbox_process_monitor(), "route %s", name);

    char *purpose = txbox_format("txbox route %s", name);
    route->db = txbox_db_new(&route->settings, purpose);
    free(purpose);

    /* A counter that first appears at 1 shows no increase, and so raises no alert. */
    static const char *const outcomes[] = {"published", "resent", "parked", "dead"};
    for (size_t i = 0; i < TXBOX_LENGTH(outcomes); i++)
        txbox_series_add(
            txbox_series_of(txbox_process_metrics(), relay_messages_total, name, outcomes[i]), 0);
    return route;
}

void txbox_route_free(txbox_route *route)
{
    txbox_db_free(route->db);
    txbox_health_free(route->health);
    txbox_waker_destroy(&route->waker);
    free(route->name);
    free(route);
}

void txbox_route_beat(txbox_route *route, int64_t within_ms)
{
    route->beat_due_ms = txbox_now_ms() + within_ms + BEAT_SLACK_MS;
    txbox_health_beat(route->health, within_ms + BEAT_SLACK_MS);
}

/* Returns how long to wait before the next. */
static int64_t serve_term(txbox_route *route)
{
    route->can_relieve = false;
    txbox_error err;
    if (txbox_lead(route, &err) == TXBOX_OK)
        return 0;
    if (strcmp(err.sqlstate, TXBOX_TERM_OVER) == 0)
        return 20;
    if (err.code == TXBOX_INVALID && !route->has_reached_broker && !route->is_misconfigured) {
        route->error = err;
        route->is_misconfigured = true;
    }
    return txbox_health_failed(route->health, &err);
}

static bool reaches_broker(txbox_route *route)
{
    txbox_route_beat(route, 2 * route->settings.broker_timeout_ms);
    txbox_sink *sink;
    if (txbox_sink_open(&sink, &route->settings, &(txbox_error){0}) != TXBOX_OK)
        return false;
    txbox_sink_close(sink);
    return true;
}

/* Returns how long to wait before looking again. */
static int64_t stand_by(txbox_route *route)
{
    txbox_db_disconnect(route->db);
    txbox_health_ok(route->health);
    route->connecting_since_ms = INT64_MAX;
    bool should_relieve = route->should_relieve;
    route->can_relieve = should_relieve && reaches_broker(route);
    return STANDBY_MS + (should_relieve ? (int64_t)(txbox_random() * RELIEF_JITTER_MS) : 0);
}

static void *run(void *argument)
{
    txbox_route *route = argument;
    while (!route->is_stopping) {
        txbox_settings_refresh(&route->settings);
        route->is_working = true; /* before the orders are read, so that none is missed */
        bool leads = route->may_work && txbox_now_ms() < route->lease_until_ms;
        int64_t wait_ms = leads ? serve_term(route) : stand_by(route);
        route->is_working = false;
        txbox_route_beat(route, wait_ms);
        txbox_waker_sleep_us(&route->waker, wait_ms * 1000);
    }
    route->has_ended = true;
    return NULL;
}

void txbox_route_start(txbox_route *route)
{
    route->thread = txbox_thread_start("route", run, route);
}
