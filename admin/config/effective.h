/* Describing settings: as they are in effect, and as the reference page lists them. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/settings.h"

#include <jansson.h>

/* [{"name", "value", "origin"}] for every setting, and for each given to a route, handler or
 * dependency. Secrets are hidden. Caller frees. */
json_t *txbox_config_effective(txbox_options *options);

/* The table of docs/settings.md. */
void txbox_config_describe(txbox_buffer *out);
