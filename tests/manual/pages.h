/* The manual's pages, and finding things in them. */
#pragma once

#include "packaging/user.h"

/* A list of strings that ends in NULL. */
typedef const char *const *strings;

#define for_each(item, list) \
    for (const char *const *item##_at = (list), *(item); ((item) = *item##_at) != NULL; item##_at++)

/* The paths of README.md, docs/ and the examples' pages, in a checkout or an install. */
strings pages_under(const char *root);

/* The first group of each match of an extended regular expression, in which ^ and $ match at each
 * line and nothing matches a newline by itself. */
strings matches(const char *text, const char *pattern);
bool has_match(const char *text, const char *pattern);

/* The text of each fenced block whose language matches a pattern, such as "sh|console". */
strings blocks(const char *page, const char *languages);

/* All that is outside the fenced blocks. */
const char *prose(const char *page);

bool is_among(const char *text, strings list);
size_t count_of(strings list);

/* Fails with the page, the sample and the program's complaint, unless its exit code is 0. */
void assert_sample_works(const char *page, const char *sample, run_result result);

/* Compiles C as a user of the public headers would, with warnings as errors. */
run_result compile(fixture *f, const char *source, const char *more_flags);
