/* cmocka, a few more assertions, and waiting. */
#ifndef SUPPORT_CHECK_H
#define SUPPORT_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#include <jansson.h>

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

/* A list of strings that ends in NULL. */
#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The analyzer cannot see that a failed assertion does not return. */
#ifdef __clang_analyzer__
#undef assert_true
#undef assert_non_null
#define assert_true(condition) ((condition) ? (void)0 : abort())
#define assert_non_null(pointer) assert_true((pointer) != NULL)
#endif

_Noreturn void fail_at(const char *file, int line, const char *format, ...) PRINTF_LIKE(3);
#define fail_test(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)

void check_contains(const char *text, const char *part, bool wanted, const char *file, int line);
#define assert_contains(text, part) check_contains(text, part, true, __FILE__, __LINE__)
#define assert_lacks(text, part) check_contains(text, part, false, __FILE__, __LINE__)

size_t count_occurrences(const char *text, const char *part);
json_t *parse_json(const char *text);

int64_t now_ms(void);
void sleep_ms(int64_t ms);

/* Far more than anything should take: only a failing test waits this long. */
enum { WAIT_LIMIT_S = 90 };

typedef struct {
    int64_t started_ms, limit_ms;
} test_wait;

test_wait wait_begin(int limit_s);
/* Sleeps a little, longer as the wait goes on. False once the time is up. */
bool wait_goes_on(const test_wait *wait);

#define wait_until(condition) wait_until_within(WAIT_LIMIT_S, condition)
#define wait_until_within(limit_s, condition)                      \
    do {                                                           \
        for (test_wait wait_ = wait_begin(limit_s); !(condition);) \
            if (!wait_goes_on(&wait_))                             \
                fail_test("gave up waiting until %s", #condition); \
    } while (0)

#endif
