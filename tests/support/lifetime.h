/* Memory, names and clean-up that belong to the running test. */
#ifndef SUPPORT_LIFETIME_H
#define SUPPORT_LIFETIME_H

#include "support/check.h"

/* Zeroed. */
void *test_memory(size_t size);
/* A copy with a NUL after it. NULL stays NULL. */
char *test_copy(const void *bytes, size_t size);

char *textf(const char *format, ...) PRINTF_LIKE(1);
char *vtextf(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));

/* The prefix and a random suffix: fit for a database, a role, a topic or a queue. */
const char *unique_name(const char *prefix);

/* Calls `undo` when the test ends, pass or fail, latest first. */
void defer(void (*undo)(void *), void *what);

/* The fixture's teardown calls this. */
void lifetime_end(void);

#endif
