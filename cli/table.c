#include "cli/table.h"

#include "cli/command.h"
#include "core/base/json.h"
#include "core/base/memory.h"
#include "core/base/text.h"

#include <inttypes.h>
#include <uniwidth.h>

static void format_count(txbox_buffer *out, int64_t count)
{
    int64_t group = 1;
    while (count / group >= 1000)
        group *= 1000;
    txbox_buffer_printf(out, "%" PRId64, count / group);
    while ((group /= 1000) > 0)
        txbox_buffer_printf(out, ",%03" PRId64, count / group % 1000);
}

static void format_duration(txbox_buffer *out, double seconds)
{
    int64_t s = (int64_t)MAX(seconds, 0);
    if (s < 60)
        txbox_buffer_printf(out, "%" PRId64 "s", s);
    else if (s < 3600)
        txbox_buffer_printf(out, "%" PRId64 "m%" PRId64 "s", s / 60, s % 60);
    else if (s < 86400)
        txbox_buffer_printf(out, "%" PRId64 "h%" PRId64 "m", s / 3600, s / 60 % 60);
    else
        txbox_buffer_printf(out, "%" PRId64 "d%" PRId64 "h", s / 86400, s / 3600 % 24);
}

static void format_size(txbox_buffer *out, double size)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    for (; size >= 1024 && unit + 1 < TXBOX_LENGTH(units); unit++)
        size /= 1024;
    txbox_buffer_printf(out, "%.*f %s", unit > 0, size, units[unit]);
}

static void format_scalar(txbox_buffer *out, const json_t *value)
{
    if (json_is_string(value))
        txbox_buffer_add(out, json_string_value(value), json_string_length(value));
    else if (json_is_boolean(value))
        txbox_buffer_printf(out, "%s", json_is_true(value) ? "yes" : "no");
    else
        txbox_json_print(out, value);
}

static void format_text(txbox_buffer *out, const json_t *value, size_t limit)
{
    txbox_buffer raw = {0};
    if (!json_is_array(value))
        format_scalar(&raw, value);
    for (size_t i = 0; i < json_array_size(value); i++) {
        txbox_buffer_printf(&raw, "%s", i > 0 ? ", " : "");
        format_scalar(&raw, json_array_get(value, i));
    }
    txbox_text_escape(out, txbox_buffer_bytes(&raw), limit > 0 ? limit : SIZE_MAX);
    txbox_buffer_free(&raw);
}

static bool is_absent(const json_t *value)
{
    return value == NULL || json_is_null(value) ||
           (json_is_array(value) && json_array_size(value) == 0);
}

/* With no row, the column's title. */
static void format_cell(txbox_buffer *cell, const cli_column *column, const json_t *row)
{
    const json_t *value = json_object_get(row, column->field);
    txbox_buffer_clear(cell);
    if (row == NULL || is_absent(value))
        txbox_buffer_printf(cell, "%s", row == NULL ? column->title : "-");
    else if (column->format == CLI_TEXT || !json_is_number(value))
        format_text(cell, value, column->limit);
    else if (column->format == CLI_COUNT)
        format_count(cell, (int64_t)json_number_value(value));
    else if (column->format == CLI_DURATION)
        format_duration(cell, json_number_value(value));
    else
        format_size(cell, json_number_value(value));
}

static int width_of(const txbox_buffer *cell)
{
    return u8_width((const uint8_t *)cell->data, cell->size, "UTF-8");
}

static void print_line(const cli_column *columns, const int *widths, const json_t *row)
{
    txbox_buffer line = {0}, cell = {0};
    for (size_t i = 0; columns[i].title != NULL; i++) {
        format_cell(&cell, &columns[i], row);
        int padding = widths[i] - width_of(&cell);
        int before = columns[i].format != CLI_TEXT ? padding : 0;
        bool is_last = columns[i + 1].title == NULL;
        txbox_buffer_printf(&line, "%*s%s%*s", before, "", cell.data,
                            is_last ? 0 : padding - before + 2, "");
    }
    txbox_buffer_printf(&line, "\n");
    cli_print(&line);
    txbox_buffer_free(&cell);
}

void cli_print_table(const cli_column *columns, const json_t *rows)
{
    size_t row_count = json_array_size(rows), column_count = 0;
    if (row_count == 0)
        return;
    while (columns[column_count].title != NULL)
        column_count++;

    int *widths = txbox_alloc(column_count, sizeof *widths);
    txbox_buffer cell = {0};
    for (size_t i = 0; i < column_count; i++) {
        for (size_t row = 0; row <= row_count; row++) { /* one past the end gives the title */
            format_cell(&cell, &columns[i], json_array_get(rows, row));
            widths[i] = MAX(widths[i], width_of(&cell));
        }
    }
    print_line(columns, widths, NULL);
    for (size_t row = 0; row < row_count; row++)
        print_line(columns, widths, json_array_get(rows, row));
    txbox_buffer_free(&cell);
    free(widths);
}

void cli_print_fields(const cli_column *columns, const json_t *object)
{
    int width = 0;
    for (const cli_column *column = columns; column->title != NULL; column++)
        width = MAX(width, (int)strlen(column->title));

    txbox_buffer lines = {0}, cell = {0};
    for (const cli_column *column = columns; column->title != NULL; column++) {
        if (is_absent(json_object_get(object, column->field)))
            continue;
        format_cell(&cell, column, object);
        txbox_buffer_printf(&lines, "%-*s  %s\n", width, column->title, cell.data);
    }
    cli_print(&lines);
    txbox_buffer_free(&cell);
}

void cli_print_json(const json_t *value)
{
    txbox_buffer line = {0};
    txbox_json_print(&line, value);
    txbox_buffer_printf(&line, "\n");
    cli_print(&line);
}

void cli_print_rows(const cli_column *columns, const json_t *rows, bool as_json)
{
    if (!as_json)
        cli_print_table(columns, rows);
    for (size_t row = 0; as_json && row < json_array_size(rows); row++)
        cli_print_json(json_array_get(rows, row));
}
