#include "manual/pages.h"

#include <glob.h>
#include <regex.h>

enum { FOUND_MAX = 2048 };

typedef struct {
    const char **items;
    size_t count;
} found;

static found nothing_found(void)
{
    return (found){test_memory((FOUND_MAX + 1) * sizeof(char *)), 0};
}

static void add(found *list, const char *text, size_t size)
{
    assert_true(list->count < FOUND_MAX);
    list->items[list->count++] = test_copy(text, size);
}

strings pages_under(const char *root)
{
    glob_t paths;
    const char *pattern = textf("%s/{README.md,docs/*.md,examples/*/README.md}", root);
    assert_int_equal(glob(pattern, GLOB_BRACE, NULL, &paths), 0);
    found pages = nothing_found();
    for (size_t i = 0; i < paths.gl_pathc; i++)
        add(&pages, paths.gl_pathv[i], strlen(paths.gl_pathv[i]));
    globfree(&paths);
    return pages.items;
}

strings matches(const char *text, const char *pattern)
{
    regex_t regex;
    assert_int_equal(regcomp(&regex, pattern, REG_EXTENDED | REG_NEWLINE), 0);
    found groups = nothing_found();
    regmatch_t match[2];
    for (int flags = 0; regexec(&regex, text, 2, match, flags) == 0; flags = REG_NOTBOL) {
        add(&groups, text + match[1].rm_so, (size_t)(match[1].rm_eo - match[1].rm_so));
        text += match[0].rm_eo;
    }
    regfree(&regex);
    return groups.items;
}

bool has_match(const char *text, const char *pattern)
{
    return matches(text, textf("(%s)", pattern))[0] != NULL;
}

/* Cuts a page at its fences: the pieces are prose, a block with its language, prose, and so on. */
static strings pieces(const char *page)
{
    const char *fence = "```", *text = read_file(page);
    found list = nothing_found();
    for (const char *end; (end = strstr(text, fence)) != NULL; text = end + strlen(fence))
        add(&list, text, (size_t)(end - text));
    if (list.count % 2 != 0)
        fail_test("%s has a block that is not closed", page);
    add(&list, text, strlen(text));
    return list.items;
}

strings blocks(const char *page, const char *languages)
{
    found list = nothing_found();
    for (strings piece = pieces(page); piece[1] != NULL; piece += 2) {
        size_t tag_size = strcspn(piece[1], "\n");
        const char *body = piece[1] + tag_size;
        if (has_match(test_copy(piece[1], tag_size), textf("^(%s)$", languages)))
            add(&list, body, strlen(body));
    }
    return list.items;
}

const char *prose(const char *page)
{
    strings piece = pieces(page);
    const char *text = piece[0];
    for (; piece[1] != NULL; piece += 2)
        text = textf("%s%s", text, piece[2]);
    return text;
}

bool is_among(const char *text, strings list)
{
    for_each (item, list)
        if (strcmp(item, text) == 0)
            return true;
    return false;
}

size_t count_of(strings list)
{
    size_t count = 0;
    while (list[count] != NULL)
        count++;
    return count;
}

void assert_sample_works(const char *page, const char *sample, run_result result)
{
    if (result.code != 0)
        fail_test("%s: exit code %d\n%s\nfrom this sample:\n%s", page, result.code, result.err,
                  sample);
}

run_result compile(fixture *f, const char *source, const char *more_flags)
{
    const char *line = textf("cc -std=c11 -Wall -Werror -I '%s/include' "
                             "$(pkg-config --cflags libpq) '%s' %s",
                             TXBOX_SOURCE_DIR, scratch_file("sample.c", source), more_flags);
    return run_program(f, "bash", "-c", line);
}
