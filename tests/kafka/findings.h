#pragma once

#include "tests/broker/harness.h"

/* What inspecting these topics reports, with claims that last 15 days: lines of
 * "ok|warning|problem SUBJECT: TEXT". */
const char *findings_on(const txbox_settings *settings, const char *const *topics);
