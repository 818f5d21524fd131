/* Capped exponential backoff with jitter. */
#pragma once

#include <stdint.h>

/* The wait after the given number of failures (from 1): `first_ms`, doubling up to `cap_ms`, and
 * then spread over its upper half by `chance`, in [0, 1). */
int64_t txbox_backoff_ms(int64_t first_ms, int64_t cap_ms, int64_t failures, double chance);
