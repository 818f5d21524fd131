/* Moments as text. They are microseconds since the Unix epoch. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/error.h"

/* 2027-01-31, 2027-01-31 22:00, or RFC 3339. With no zone, it is UTC. */
txbox_code txbox_timestamp_parse(const char *text, int64_t *us, txbox_error *err);

/* Appends 2027-01-31T22:00:00.000000Z. */
void txbox_timestamp_print(txbox_buffer *out, int64_t us);

/* The same, or a duration such as 2h, which means that long ago. */
txbox_code txbox_timestamp_parse_past(const char *text, int64_t *us, txbox_error *err);
