/* A gate's rate limit: one token bucket, or one for each tenant, in memory or in PostgreSQL.
 *
 * A short wait is slept through, which slows intake by itself. For a longer one the message parks
 * with a turn, and newcomers get later turns, so nobody starves.
 */
#pragma once

#include "consumer/guard/permit.h"

txbox_admission txbox_limiter_take(txbox_gate *gate, txbox_permit *permit);
void txbox_limiter_refund(txbox_gate *gate, const txbox_permit *permit);
