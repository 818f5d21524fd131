#pragma once

#include "core/base/memory.h"
#include "core/base/settings.h"

/* How long to wait for a query whose work grows with the outbox, such as opening a batch of a
 * hundred million rows. No one limit suits both that and a dead link, so each timeout doubles it.
 */
static inline int64_t txbox_scan_timeout_ms(const txbox_settings *settings, int timeouts)
{
    return settings->database_timeout_ms << MIN(timeouts, 10);
}
