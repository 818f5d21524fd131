#pragma once

#include "core/store/db.h"

#include <jansson.h>

/* txbox_db_query() for a statement that gives one value of type json. The caller frees `value`,
 * which is NULL after an error, and JSON's null for SQL's NULL or no row. */
#define txbox_db_query_json(db, value, err, ...) \
    txbox_db_query_json_values(db, value, err, TXBOX_STATEMENT(__VA_ARGS__))
txbox_code txbox_db_query_json_values(txbox_db *db, json_t **value, txbox_error *err,
                                      const char *sql, const txbox_value *values, size_t count);
