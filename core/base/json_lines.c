#include "core/base/json_lines.h"

#include "core/base/text.h"

#include <errno.h>

/* Room for the largest payload with every byte escaped. */
enum { LINE_MAX_MIB = 128 };

/* Not getline(), which has no limit. */
static txbox_code read_line(txbox_json_lines *lines, txbox_error *err)
{
    txbox_buffer_clear(&lines->text);
    txbox_buffer_add(&lines->text, "", 0);
    lines->line++;
    int next;
    while ((next = getc_unlocked(lines->file)) != EOF && next != '\n' && next != '\r') {
        if (next == '\0')
            return txbox_error_set(err, TXBOX_INVALID, "a NUL byte; save the file as UTF-8");
        if (lines->text.size == (size_t)LINE_MAX_MIB << 20)
            return txbox_error_set(err, TXBOX_INVALID, "longer than %d MiB", LINE_MAX_MIB);
        txbox_buffer_add(&lines->text, &(char){(char)next}, 1);
    }
    if (next == '\r' && (next = getc_unlocked(lines->file)) != '\n')
        ungetc(next, lines->file);
    if (ferror(lines->file))
        return txbox_error_set(err, TXBOX_INVALID, "%s", strerror(errno));
    return TXBOX_OK;
}

static txbox_code parse_line(const char *text, json_t **object, txbox_error *err)
{
    json_error_t failure;
    if (*text != '{')
        return txbox_error_set(err, TXBOX_INVALID, "each line must be one JSON object");
    *object = json_loads(text, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &failure);
    if (*object != NULL)
        return TXBOX_OK;
    if (json_error_code(&failure) == json_error_premature_end_of_input)
        return txbox_error_set(err, TXBOX_INVALID,
                               "the object is cut short; each must be whole on one line");
    if (json_error_code(&failure) == json_error_invalid_utf8)
        return txbox_error_set(err, TXBOX_INVALID, "column %d is not UTF-8; save the file as UTF-8",
                               failure.column + 1);
    return txbox_error_set(err, TXBOX_INVALID, "bad JSON at column %d: %s", failure.column,
                           failure.text);
}

txbox_code txbox_json_lines_next(txbox_json_lines *lines, json_t **object, txbox_error *err)
{
    *object = NULL;
    while (!feof(lines->file)) {
        if (read_line(lines, err) != TXBOX_OK)
            return err->code;
        const char *text = txbox_text_unmarked(txbox_buffer_bytes(&lines->text)).data;
        text += strspn(text, " \t");
        if (*text != '\0')
            return parse_line(text, object, err);
    }
    return TXBOX_OK;
}

void txbox_json_lines_free(txbox_json_lines *lines)
{
    txbox_buffer_free(&lines->text);
}
