#include "manual/pages.h"

#include <ctype.h>
#include <libgen.h>
#include <unistd.h>

/* A heading's anchor, as GitHub makes it. */
static const char *anchor_of(const char *heading)
{
    char *anchor = test_memory(strlen(heading) + 1), *end = anchor;
    for (const unsigned char *c = (const unsigned char *)heading; *c != '\0'; c++) {
        if (isalnum(*c) || *c == '_')
            *end++ = (char)tolower(*c);
        else if (*c == ' ' || *c == '-')
            *end++ = '-';
    }
    return anchor;
}

static bool has_anchor(const char *page, const char *anchor)
{
    for_each (heading, matches(prose(page), "^#+ (.+)"))
        if (strcmp(anchor_of(heading), anchor) == 0)
            return true;
    return false;
}

static bool resolves(const char *page, const char *link)
{
    int path_size = (int)strcspn(link, "#");
    const char *target =
        path_size == 0 ? page : textf("%s/%.*s", dirname(textf("%s", page)), path_size, link);
    return access(target, F_OK) == 0 &&
           (link[path_size] == '\0' || has_anchor(target, link + path_size + 1));
}

static void assert_links_resolve(const char *root)
{
    size_t count = 0;
    for_each (page, pages_under(root))
        /* A link with a colon in it leads to another site. */
        for_each (link, matches(prose(page), "]\\(([^):]+)\\)")) {
            if (!resolves(page, link))
                fail_test("%s links to %s, which is not there", page, link);
            count++;
        }
    assert_true(count > 0);
}

static void every_link_resolves_in_the_checkout(fixture *f)
{
    (void)f;
    assert_links_resolve(TXBOX_SOURCE_DIR);
}

static void every_link_resolves_once_installed(fixture *f)
{
    install(f);
    assert_links_resolve(textf("%s/usr/share/doc/txbox", scratch_dir()));
}

static void the_readme_lists_every_page(fixture *f)
{
    (void)f;
    const char *readme = read_file(TXBOX_SOURCE_DIR "/README.md");
    for_each (page, pages_under(TXBOX_SOURCE_DIR))
        for_each (path, matches(page, "/(docs/[^/]+)$"))
            assert_contains(readme, textf("](%s) |", path));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plain_test(every_link_resolves_in_the_checkout),
        plain_test(every_link_resolves_once_installed),
        plain_test(the_readme_lists_every_page),
    };
    return run_fixture_tests(tests);
}
