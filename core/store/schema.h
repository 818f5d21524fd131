/* The txbox schema: installing it, and refusing one that this program cannot use. */
#pragma once

#include "core/store/db.h"

/* txbox_db_connect(), and on each new connection a check of the schema.
 * TXBOX_SCHEMA says what to run, and leaves the connection closed. */
txbox_code txbox_schema_connect(txbox_db *db, txbox_error *err);

/* The version that this program was built for. */
int txbox_schema_version(void);

/* Applies the missing migrations in one transaction. Safe to repeat, and to run from several hosts
 * at once. `found` is the version that was there; 0 for none. */
txbox_code txbox_schema_migrate(txbox_db *db, int *found, txbox_error *err);

/* The migrations after version `after`, as plain SQL. */
void txbox_schema_print(int after, txbox_buffer *out);
