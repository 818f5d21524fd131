/* The input as a settings file, as variables, and as a command line of one word a line. */
#include "core/base/arguments.h"
#include "core/base/options.h"
#include "tests/fuzz/fuzz.h"

#include <unistd.h>

enum { WORDS_MAX = 32 };

static void check_spelling(const txbox_assignment *assignment, void *listing)
{
    char *name = txbox_setting_spell(&assignment->path);
    txbox_setting_path again;
    txbox_error err;
    assert(txbox_setting_find(name, &again, &err) == TXBOX_OK);
    assert(again.setting == assignment->path.setting && again.scope == assignment->path.scope);
    txbox_buffer_printf(listing, "%s=%s\n", name, assignment->value);
    free(name);
}

/* Returns what was set, or NULL if the input was refused. */
static char *parse(int argc, char **argv, char **variables)
{
    const char *json = NULL, *limit = NULL;
    const txbox_flag flags[] = {{"json", NULL, "", &json}, {"limit", "N", "", &limit}, {0}};
    txbox_syntax syntax = {.usage = "fuzz", .flags = flags, .operands_max = 2};
    txbox_options *options = txbox_options_new();
    txbox_error err;
    char **real_variables = environ;
    environ = variables;
    txbox_code rc =
        txbox_arguments_parse(&(txbox_arguments){0}, &syntax, argc, argv, options, &err);
    environ = real_variables;

    txbox_buffer listing = {0};
    if (rc == TXBOX_OK) {
        txbox_buffer_add(&listing, "", 0);
        txbox_options_each(options, check_spelling, &listing);
        txbox_settings_resolve(&(txbox_settings){0}, options, TXBOX_SCOPE_ROUTE, "audit");
    } else {
        assert_refused(rc, &err);
    }
    txbox_options_free(options);
    return listing.data;
}

static char *parse_file(txbox_bytes content)
{
    fuzz_file = content;
    return parse(2, (char *[]){"txbox", "--config=txbox.ini"}, (char *[]){NULL});
}

static void a_file_means_the_same_with_crlf(txbox_bytes input)
{
    txbox_buffer saved = {0};
    txbox_buffer_add(&saved, "", 0);
    for (size_t i = 0; i < input.size; i++) {
        if (input.data[i] == '\n' && (i == 0 || input.data[i - 1] != '\r'))
            txbox_buffer_add(&saved, "\r", 1);
        txbox_buffer_add(&saved, &input.data[i], 1);
    }
    char *plain = parse_file(input), *other = parse_file(txbox_buffer_bytes(&saved));
    /* A secret's file holds the input too, so both sides read the same secret. */
    assert(txbox_bytes_equal(txbox_bytes_of(plain), txbox_bytes_of(other)));
    free(plain);
    free(other);
    txbox_buffer_free(&saved);
}

void fuzz(txbox_bytes input, char *text)
{
    bool is_flags = text[0] == '-', is_variables = strncmp(text, "TXBOX_", 6) == 0;
    if (!is_flags && !is_variables) {
        a_file_means_the_same_with_crlf(input);
        return;
    }
    char *words[WORDS_MAX + 1] = {"txbox"};
    int count = 1;
    while (text != NULL && count < WORDS_MAX)
        words[count++] = next_line(&text);
    free(is_flags ? parse(count, words, (char *[]){NULL}) : parse(1, words, words + 1));
}
