/* Reading settings from the environment and from an INI file. */
#include "core/base/bytes.h"
#include "core/base/memory.h"
#include "core/base/options.h"
#include "core/base/text_file.h"

#include <ini.h>
#include <stdio.h>
#include <unistd.h>

static const char PREFIX[] = "TXBOX_";

/* Kubernetes sets TXBOX_PORT, TXBOX_SERVICE_HOST and the like for a Service named txbox. */
static bool belongs_to_others(const char *variable)
{
    txbox_setting_path path;
    txbox_error ignored;
    bool looks_foreign = strncmp(variable, "TXBOX_TEST_", strlen("TXBOX_TEST_")) == 0 ||
                         strstr(variable, "_SERVICE_HOST") != NULL ||
                         strstr(variable, "_PORT") != NULL;
    return looks_foreign &&
           txbox_setting_find(variable + strlen(PREFIX), &path, &ignored) != TXBOX_OK;
}

static txbox_code load_variables(txbox_options *options, txbox_error *err)
{
    txbox_code rc = TXBOX_OK;
    for (char **entry = environ; *entry != NULL && rc == TXBOX_OK; entry++) {
        const char *equals = strchr(*entry, '=');
        /* An empty variable is what a template makes of an unset one. */
        if (strncmp(*entry, PREFIX, strlen(PREFIX)) != 0 || equals == NULL || equals[1] == '\0')
            continue;
        char *variable = txbox_format("%.*s", (int)(equals - *entry), *entry);
        if (!belongs_to_others(variable))
            rc = txbox_options_assign(options, TXBOX_FROM_VARIABLE, variable,
                                      variable + strlen(PREFIX), equals + 1, err);
        free(variable);
    }
    return rc;
}

typedef struct {
    txbox_options *options;
    const char *path;
    const char *rest;
    int line;
    txbox_code rc;
    txbox_error *err;
} ini_file;

/* inih's line source. It keeps the line number, which inih does not pass to its handler. */
static char *next_line(char *line, int capacity, void *user)
{
    ini_file *file = user;
    if (*file->rest == '\0' || file->rc != TXBOX_OK)
        return NULL;
    int size = (int)strcspn(file->rest, "\n");
    snprintf(line, (size_t)capacity, "%.*s", size, file->rest);
    file->rest += size + (file->rest[size] == '\n');
    file->line++;
    return line;
}

/* A value runs to the end of its line, so that a password can hold ';' and '#'. After a blank they
 * could as well begin a comment, so there the value must be in quotes. */
static txbox_code unquote(char *value, txbox_error *err)
{
    size_t size = strlen(value);
    bool is_quoted = value[0] == '"' || value[0] == '\'';
    if (is_quoted && size >= 2 && value[size - 1] == value[0]) {
        memmove(value, value + 1, size - 2);
        value[size - 2] = '\0';
        return TXBOX_OK;
    }
    for (const char *mark = value; (mark = strpbrk(mark, ";#")) != NULL; mark++) {
        if (mark == value || mark[-1] == ' ' || mark[-1] == '\t')
            return txbox_error_set(err, TXBOX_INVALID,
                                   "is the '%c' part of the value? If so, put the value in "
                                   "quotes; if not, put the comment on its own line",
                                   *mark);
    }
    if (is_quoted)
        return txbox_error_set(err, TXBOX_INVALID, "the value's opening quote is not closed");
    return TXBOX_OK;
}

/* [route audit], [route "audit"] and [route.audit] all give "route.audit.NAME". */
static char *full_name(const char *section, const char *name)
{
    txbox_buffer full = {0};
    for (const char *word = section; *(word += strspn(word, " \t\"")) != '\0';) {
        int size = (int)strcspn(word, " \t\"");
        txbox_buffer_printf(&full, "%.*s.", size, word);
        word += size;
    }
    txbox_buffer_printf(&full, "%s", name);
    return full.data;
}

static int on_setting(void *user, const char *section, const char *name, const char *raw_value)
{
    enum { SECTION_KEPT = 49 }; /* inih cuts a longer one without a word */
    ini_file *file = user;
    char *place = txbox_format("%s:%d", file->path, file->line);
    char *setting = full_name(section, name);
    char *value = txbox_strdup(raw_value);

    if (strlen(section) >= SECTION_KEPT)
        file->rc = txbox_error_set(file->err, TXBOX_INVALID,
                                   "the section's name is too long; write the setting's whole "
                                   "name above the first section");
    else if (txbox_setting_names_match(setting, "config"))
        file->rc = txbox_error_set(file->err, TXBOX_INVALID, "one file cannot name another");
    else
        file->rc = unquote(value, file->err);

    if (file->rc == TXBOX_OK)
        file->rc =
            txbox_options_assign(file->options, TXBOX_FROM_FILE, place, setting, value, file->err);
    else
        txbox_error_wrap(file->err, "%s: %s", place, setting);
    free(value);
    free(setting);
    free(place);
    return true;
}

static txbox_code load_file(txbox_options *options, const char *path, txbox_error *err)
{
    char *text = NULL;
    if (txbox_text_file_read(path, &text, err) != TXBOX_OK)
        return err->code;

    /* These are global, and the program may use inih too. */
    bool had_multiline = ini_allow_multiline, had_comments = ini_allow_inline_comments;
    int had_max_line = ini_max_line;
    ini_allow_multiline = ini_allow_inline_comments = false;
    ini_max_line = (int)strlen(text) + 3;

    ini_file file = {.options = options, .path = path, .rest = text, .err = err};
    int bad_line = ini_parse_stream(next_line, &file, on_setting, &file);

    ini_allow_multiline = had_multiline;
    ini_allow_inline_comments = had_comments;
    ini_max_line = had_max_line;
    free(text);

    if (bad_line != 0)
        return txbox_error_set(err, TXBOX_INVALID,
                               "%s:%d: expected NAME = VALUE, a [section] or a comment", path,
                               bad_line);
    return file.rc;
}

txbox_code txbox_options_load(txbox_options *options, txbox_error *err)
{
    err = TXBOX_ERROR_OR_SPARE(err);
    if (load_variables(options, err) != TXBOX_OK)
        return err->code;
    txbox_settings settings;
    txbox_settings_resolve(&settings, options, TXBOX_SCOPE_PROCESS, NULL);
    return settings.config != NULL ? load_file(options, settings.config, err) : TXBOX_OK;
}
