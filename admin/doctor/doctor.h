#pragma once

#include "core/base/settings.h"

#include <jansson.h>

/* Checks the database, the schema, the role's privileges, and each route's broker. It changes
 * nothing and cannot fail: what it cannot reach is a finding. Caller frees.
 *
 *   [{"severity": "ok" | "warning" | "problem", "subject", "text", "fix"}] */
json_t *txbox_doctor(const txbox_settings *settings);
