/* Where in a topic a consumer starts. txbox.start_of() reads the same numbers. */
#pragma once

#include "core/base/error.h"

#include <stdint.h>

/* Microseconds since the Unix epoch, or one of these. */
typedef int64_t txbox_start;
enum { TXBOX_START_OLDEST = 0, TXBOX_START_NOW = -1 };

/* "oldest" or "start", "now", a time, or a duration that means that long ago. */
txbox_code txbox_start_parse(const char *text, txbox_start *start, txbox_error *err);
