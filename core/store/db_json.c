#include "core/store/db_json.h"

#include "core/store/row.h"

txbox_code txbox_db_query_json_values(txbox_db *db, json_t **value, txbox_error *err,
                                      const char *sql, const txbox_value *values, size_t count)
{
    PGresult *rows = NULL;
    *value = NULL;
    if (txbox_db_query_values(db, &rows, err, sql, values, count) != TXBOX_OK)
        return err->code;

    const char *text = PQntuples(rows) > 0 ? txbox_row_text(rows, 0, 0) : NULL;
    json_error_t failure;
    *value = json_loads(text != NULL ? text : "null", JSON_DECODE_ANY | JSON_ALLOW_NUL, &failure);
    PQclear(rows);
    if (*value == NULL)
        return txbox_error_set(err, TXBOX_DATABASE, "the answer is not JSON: %s", failure.text);
    return TXBOX_OK;
}
