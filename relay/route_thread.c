#include "relay/route_thread.h"

#include "core/base/clock.h"
#include "core/base/thread.h"
#include "relay/lead.h"
#include "relay/term.h"

enum { STANDBY_MS = 500, RELIEF_JITTER_MS = 2000 };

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

void txbox_route_thread_start(txbox_route *route)
{
    route->thread = txbox_thread_start("route", run, route);
}
