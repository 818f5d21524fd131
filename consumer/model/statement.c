#include "consumer/model/statement.h"

#include "core/base/memory.h"
#include "core/store/params.h"

static const char *skip_block_comment(const char *sql)
{
    int depth = 0; /* they nest */
    do {
        int step = strncmp(sql, "/*", 2) == 0 ? 1 : strncmp(sql, "*/", 2) == 0 ? -1 : 0;
        depth += step;
        sql += step != 0 ? 2 : 1;
    } while (depth > 0 && *sql != '\0');
    return sql;
}

static const char *next_word(const char *sql)
{
    for (;;) {
        sql += strspn(sql, " \t\r\n\f\v(;");
        if (strncmp(sql, "--", 2) == 0)
            sql += strcspn(sql, "\r\n");
        else if (strncmp(sql, "/*", 2) == 0)
            sql = skip_block_comment(sql);
        else
            return sql;
    }
}

/* Moves past the next word if it is one of `words`, which are in lower case and each end in a
 * space. The program's locale has no say. */
static bool take_word(const char **sql, const char *words)
{
    const char *start = next_word(*sql);
    char word[16];
    size_t size = 0;
    for (char c; size < sizeof word - 1 && (c = (char)(start[size] | 0x20)) >= 'a' && c <= 'z';)
        word[size++] = c;
    word[size] = ' ';

    for (; *words != '\0'; words = strchr(words, ' ') + 1) {
        if (strncmp(words, word, size + 1) == 0 && start[size] != '_' && start[size] != '.') {
            *sql = start + size;
            return true;
        }
    }
    return false;
}

txbox_statement_kind txbox_statement_classify(const char *sql)
{
    if (take_word(&sql, "select insert update delete with "))
        return TXBOX_STATEMENT_PLAIN;
    if (take_word(&sql, "savepoint "))
        return TXBOX_STATEMENT_SAVEPOINT;
    bool is_refused;
    if (take_word(&sql, "rollback ")) {
        take_word(&sql, "work transaction ");
        return take_word(&sql, "to ") ? TXBOX_STATEMENT_ROLLBACK_TO : TXBOX_STATEMENT_REFUSED;
    }
    if (take_word(&sql, "set reset ")) {
        while (take_word(&sql, "local session "))
            continue;
        is_refused = take_word(&sql, "transaction authorization ");
    } else {
        is_refused =
            take_word(&sql, "begin start commit end abort prepare deallocate discard copy ");
    }
    return is_refused ? TXBOX_STATEMENT_REFUSED : TXBOX_STATEMENT_PLAIN;
}

bool txbox_value_is_array(const txbox_value *value)
{
    return value->kind >= TXBOX_VALUE_TEXT_ARRAY;
}

txbox_value txbox_value_item(const txbox_value *array, size_t index)
{
    if (array->kind == TXBOX_VALUE_TEXT_ARRAY)
        return txbox_text(((const char *const *)array->data)[index]);
    if (array->kind == TXBOX_VALUE_INT_ARRAY)
        return txbox_int(((const int64_t *)array->data)[index]);
    return ((const txbox_value *)array->data)[index];
}

static void add_quoted(txbox_buffer *out, const char *text)
{
    txbox_buffer_add(out, "\"", 1);
    for (size_t plain;
         plain = strcspn(text, "\"\\"), txbox_buffer_add(out, text, plain), text[plain] != '\0';
         text += plain + 1)
        txbox_buffer_add(out, text[plain] == '"' ? "\\\"" : "\\\\", 2);
    txbox_buffer_add(out, "\"", 1);
}

static void add_item(txbox_buffer *out, txbox_value item)
{
    char digits[TXBOX_DIGITS_SIZE];
    const char *text = txbox_value_as_text(&item, digits);
    if (text == NULL) {
        txbox_buffer_add(out, "NULL", 4);
    } else if (item.kind == TXBOX_VALUE_TEXT) {
        add_quoted(out, text);
    } else if (item.kind == TXBOX_VALUE_BYTEA) {
        txbox_buffer_add(out, "\\\\x", 3);
        for (size_t i = 0; i < item.size; i++)
            txbox_buffer_printf(out, "%02x", (unsigned char)text[i]);
    } else {
        txbox_buffer_add(out, text, strlen(text));
    }
}

/* As text, so that it takes whatever type the statement names. The caller frees it. */
static char *print_array(const txbox_value *array)
{
    txbox_buffer out = {0};
    txbox_buffer_add(&out, "{", 1);
    for (size_t i = 0; i < array->size; i++) {
        if (i > 0)
            txbox_buffer_add(&out, ",", 1);
        add_item(&out, txbox_value_item(array, i));
    }
    txbox_buffer_add(&out, "}", 1);
    return out.data;
}

txbox_statement *txbox_statement_new(const char *sql, const txbox_value *values, size_t count)
{
    txbox_value plain[TXBOX_PARAMS_MAX];
    size_t size = sizeof(txbox_statement) + count * sizeof *values + strlen(sql) + 1;
    for (size_t i = 0; i < count; i++) {
        plain[i] =
            txbox_value_is_array(&values[i]) ? txbox_text(print_array(&values[i])) : values[i];
        if (plain[i].data == NULL)
            plain[i].size = 0;
        else if (plain[i].kind == TXBOX_VALUE_TEXT)
            plain[i].size = strlen(plain[i].data) + 1;
        size += plain[i].size;
    }

    txbox_statement *statement = txbox_realloc(NULL, size, 1);
    char *space = (char *)&statement->values[count];
    *statement = (txbox_statement){.sql = space, .size = size, .count = count};
    space = stpcpy(space, sql) + 1;
    for (size_t i = 0; i < count; i++) {
        statement->values[i] = plain[i];
        if (plain[i].data != NULL)
            statement->values[i].data = memcpy(space, plain[i].data, plain[i].size);
        space += plain[i].size;
        if (txbox_value_is_array(&values[i]))
            free((void *)plain[i].data);
    }
    return statement;
}
