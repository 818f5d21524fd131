#include "admin/adopt/flag.h"

#include "core/base/memory.h"

#include <assert.h>
#include <regex.h>

/* These match a column's plain name. The second group is the verb. */
static const char SENT[] = "^(is|has|was|date|time)?"
                           "(published|processed|sent|dispatched|delivered|relayed|forwarded|"
                           "emitted|handled|completed|completion)"
                           "(at|on|date|time|datetime|timestamp|ts|flag)?(utc)?$";
static const char STATUS[] = "^(outbox|event|message|publish|publication|process|processing|"
                             "delivery|dispatch|send)?(status|state)(name|code|id)?$";
static const char UNSENT[] = "^(is)?(pending|new|waiting|needs.*|(un|not)(sent|.*ed))$";

/* Returns the name's verb, which may be empty; absent if the name does not match. */
static txbox_bytes match(const char *pattern, const txbox_column *column)
{
    regex_t compiled;
    regmatch_t groups[3];
    int rc = regcomp(&compiled, pattern, REG_EXTENDED);
    assert(rc == 0);
    rc = regexec(&compiled, column->plain, TXBOX_LENGTH(groups), groups, 0);
    regfree(&compiled);
    if (rc != 0)
        return (txbox_bytes){0};
    return (txbox_bytes){column->plain + groups[2].rm_so,
                         (size_t)(groups[2].rm_eo - groups[2].rm_so)};
}

static bool is_bool_or_time(const txbox_column *column)
{
    return column->kind == TXBOX_COLUMN_BOOL || column->kind == TXBOX_COLUMN_TIME;
}

static txbox_code refuse_both(const txbox_column *one, const txbox_column *other, txbox_error *err)
{
    return txbox_error_set(err, TXBOX_INVALID,
                           "both %s and %s could say which rows were sent; give --published-column",
                           one->quoted, other->quoted);
}

/* Of `published` and `published_at`, the boolean. */
static txbox_code find(const txbox_adopt_table *table, const char *pattern,
                       const txbox_column **found, txbox_error *err)
{
    *found = NULL;
    for (size_t i = 0; i < table->column_count; i++) {
        const txbox_column *column = &table->columns[i];
        txbox_bytes verb = match(pattern, column);
        if (verb.data == NULL)
            continue;
        if (*found != NULL && (pattern != SENT || (*found)->kind == column->kind ||
                               !txbox_bytes_equal(verb, match(pattern, *found))))
            return refuse_both(*found, column, err);
        if (*found == NULL || column->kind == TXBOX_COLUMN_BOOL)
            *found = column;
    }
    return TXBOX_OK;
}

txbox_code txbox_adopt_flag_guess(const txbox_adopt_table *table, const txbox_adoption *wanted,
                                  const txbox_column **flag, txbox_error *err)
{
    bool has_values = wanted->pending_value != NULL;
    *flag = table->flag;
    if (table->is_adopted && (!has_values || (*flag != NULL && !is_bool_or_time(*flag))))
        return TXBOX_OK;

    const txbox_column *status;
    if (find(table, STATUS, &status, err) != TXBOX_OK)
        return err->code;
    *flag = status;
    if (status != NULL && has_values)
        return TXBOX_OK;
    if (find(table, SENT, flag, err) != TXBOX_OK)
        return err->code;
    if (status != NULL && (*flag != NULL || status->kind == TXBOX_COLUMN_BOOL))
        return txbox_error_set(err, TXBOX_INVALID,
                               "does %s say which rows to send? If so, give --pending-value and "
                               "--published-value; if not, --published-column",
                               status->quoted);
    if (status != NULL)
        *flag = status;
    return TXBOX_OK;
}

txbox_code txbox_adopt_flag_check_new_rows(const txbox_column *flag, txbox_error *err)
{
    if (flag->kind == TXBOX_COLUMN_TIME && (flag->has_default || !flag->is_nullable))
        return txbox_error_set(err, TXBOX_INVALID,
                               "%s is set in new rows, so none would be sent; give "
                               "--published-column with another name, or none",
                               flag->quoted);
    if (flag->kind == TXBOX_COLUMN_BOOL &&
        (txbox_bytes_are(txbox_bytes_of(flag->constant_default), "true") ||
         match(UNSENT, flag).data != NULL))
        return txbox_error_set(err, TXBOX_INVALID,
                               "%s seems to be true in rows that are yet to be sent; if so, give "
                               "--pending-value true --published-value false",
                               flag->quoted);
    return TXBOX_OK;
}

bool txbox_adopt_flag_could_be(const txbox_column *column)
{
    if (column->kind == TXBOX_COLUMN_TIME)
        return column->is_nullable && !column->has_default;
    return column->kind == TXBOX_COLUMN_BOOL || column->labels != NULL ||
           strstr(column->plain, "stat") != NULL ||
           (column->kind == TXBOX_COLUMN_TEXT && column->constant_default != NULL);
}
