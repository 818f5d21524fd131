/* Which broker a relay's settings give each route. */
#pragma once

#include "core/base/error.h"
#include "core/base/settings.h"

/* True if there is a route.NAME.broker.url. */
bool txbox_brokers_has_own(txbox_options *options, const char *route);

/* Refuses bad broker settings for any route, and having no broker at all. Connects to nothing. */
txbox_code txbox_brokers_check(txbox_options *options, txbox_error *err);
