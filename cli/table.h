/* Printing results, which are JSON objects: as a table for people, or as they are for scripts.
 * Every value is escaped, so no control character reaches the terminal. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

typedef enum {
    CLI_TEXT,     /* anything; an array is joined with commas, and null is "-" */
    CLI_COUNT,    /* 40,000 */
    CLI_DURATION, /* seconds, as 2h5m */
    CLI_SIZE,     /* bytes, as 1.5 MiB */
} cli_format;

/* A list of columns ends with {0}. */
typedef struct {
    const char *title;
    const char *field;
    cli_format format;
    size_t limit; /* longer text is cut to this many bytes; 0 for no limit */
} cli_column;

/* One line for each object in `rows`, under a line of titles. Prints nothing for no rows. */
void cli_print_table(const cli_column *columns, const json_t *rows);

/* One "title  value" line for each column that `object` has a value for. */
void cli_print_fields(const cli_column *columns, const json_t *object);

/* On one line. */
void cli_print_json(const json_t *value);

/* A table, or with `as_json` one JSON object a line. */
void cli_print_rows(const cli_column *columns, const json_t *rows, bool as_json);

/* A field of an object: 0 or NULL if it has none of that kind. */
static inline int64_t cli_number(const json_t *object, const char *field)
{
    return json_integer_value(json_object_get(object, field));
}

static inline const char *cli_text(const json_t *object, const char *field)
{
    return json_string_value(json_object_get(object, field));
}
