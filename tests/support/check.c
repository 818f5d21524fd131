#include "support/check.h"

#include <errno.h>
#include <time.h>

#include "support/lifetime.h"

void fail_at(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fflush(stdout);
    fputs("[  ERROR   ] ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _fail(file, line);
    abort();
}

void check_contains(const char *text, const char *part, bool wanted, const char *file, int line)
{
    if (text == NULL)
        fail_at(file, line, "looked for \"%s\" in NULL", part);
    if ((strstr(text, part) != NULL) != wanted)
        fail_at(file, line, "\"%s\" is %s:\n%.8000s", part, wanted ? "not in" : "in", text);
}

size_t count_occurrences(const char *text, const char *part)
{
    size_t count = 0;
    for (; (text = strstr(text, part)) != NULL; text += strlen(part))
        count++;
    return count;
}

static void release_json(void *json)
{
    json_decref(json);
}

json_t *parse_json(const char *text)
{
    json_error_t error;
    json_t *json = json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    if (json == NULL)
        fail_test("not JSON (%s):\n%.8000s", error.text, text);
    defer(release_json, json);
    return json;
}

int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void sleep_ms(int64_t ms)
{
    struct timespec left = {ms / 1000, ms % 1000 * 1000000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

test_wait wait_begin(int limit_s)
{
    return (test_wait){now_ms(), limit_s * 1000};
}

bool wait_goes_on(const test_wait *wait)
{
    int64_t waited_ms = now_ms() - wait->started_ms;
    sleep_ms(waited_ms < 1000 ? 2 + waited_ms / 10 : 100);
    return waited_ms < wait->limit_ms;
}
