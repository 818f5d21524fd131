/* Reading binary results. SQL's NULL reads as 0, false or NULL. What is borrowed lasts until the
 * result is cleared. Cast any other type to one of these in the query. */
#pragma once

#include "core/base/message.h"

#include <libpq-fe.h>

/* smallint, integer or bigint. */
int64_t txbox_row_int(const PGresult *rows, int row, int column);
bool txbox_row_bool(const PGresult *rows, int row, int column);
double txbox_row_double(const PGresult *rows, int row, int column);

/* timestamptz, as microseconds since the Unix epoch. */
int64_t txbox_row_time_us(const PGresult *rows, int row, int column);

/* text, json (not jsonb) or bytea. */
const char *txbox_row_text(const PGresult *rows, int row, int column);
txbox_bytes txbox_row_bytes(const PGresult *rows, int row, int column);

/* A view of the columns from `column` on: topic, key, id, type, headers, payload, published_at. */
enum { TXBOX_MESSAGE_COLUMNS = 7 };
txbox_message txbox_row_message(const PGresult *rows, int row, int column);
