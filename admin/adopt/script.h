#pragma once

#include "admin/adopt/mapping.h"

/* `conn` only quotes. */
void txbox_adopt_script(const txbox_mapping *mapping, PGconn *conn, txbox_buffer *out);
void txbox_adopt_undo_script(const txbox_adopt_table *table, txbox_buffer *out);
