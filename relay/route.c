#include "relay/route.h"

#include "core/base/clock.h"
#include "core/base/memory.h"
#include "core/base/metrics.h"

enum { BEAT_SLACK_MS = 2000 };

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
