/* The thread that stands by for a route, or leads it term after term. */
#pragma once

#include "relay/route.h"

void txbox_route_thread_start(txbox_route *route);
