#pragma once

#include "relay/route.h"

/* Runs one term. TXBOX_OK if it ended because the route was told to stop, or its lease ran out. */
txbox_code txbox_lead(txbox_route *route, txbox_error *err);
