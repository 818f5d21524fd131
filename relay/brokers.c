#include "relay/brokers.h"

#include "core/base/memory.h"
#include "core/base/options.h"
#include "core/broker/inspect.h"

typedef struct {
    const char **names; /* borrowed from the options */
    size_t count;
} route_names;

static void note_route(const txbox_assignment *assignment, void *user)
{
    route_names *routes = user;
    if (assignment->path.scope != TXBOX_SCOPE_ROUTE || assignment->origin == TXBOX_FROM_LIVE)
        return;
    routes->names = txbox_realloc(routes->names, routes->count + 1, sizeof *routes->names);
    routes->names[routes->count++] = assignment->path.scope_name;
}

bool txbox_brokers_has_own(txbox_options *options, const char *route)
{
    txbox_settings shared, own;
    txbox_settings_resolve(&shared, options, TXBOX_SCOPE_PROCESS, NULL);
    txbox_settings_resolve(&own, options, TXBOX_SCOPE_ROUTE, route);
    return own.broker_url != shared.broker_url; /* each points into its own assignment */
}

txbox_code txbox_brokers_check(txbox_options *options, txbox_error *err)
{
    route_names routes = {0};
    txbox_options_each(options, note_route, &routes);

    txbox_settings settings;
    txbox_code rc = TXBOX_OK;
    for (size_t i = 0; rc == TXBOX_OK && i < routes.count; i++) {
        txbox_settings_resolve(&settings, options, TXBOX_SCOPE_ROUTE, routes.names[i]);
        if (txbox_broker_check_settings(&settings, err) != TXBOX_OK)
            rc = txbox_error_wrap(err, "route %s", routes.names[i]);
    }
    txbox_settings_resolve(&settings, options, TXBOX_SCOPE_PROCESS, NULL);
    if (rc == TXBOX_OK && (settings.broker_url != NULL || routes.count == 0))
        rc = txbox_broker_check_settings(&settings, err);
    free(routes.names);
    return rc;
}
