#include "support/lifetime.h"

#include <inttypes.h>
#include <sys/random.h>

typedef struct chore {
    void (*undo)(void *);
    void *what;
    struct chore *next;
} chore;

/* Apart, so that every deferred call can still use the test's memory. */
static chore *deferred, *allocated;

static void push(chore **stack, void (*undo)(void *), void *what)
{
    chore *top = malloc(sizeof *top);
    if (top == NULL)
        abort();
    *top = (chore){undo, what, *stack};
    *stack = top;
}

static void unwind(chore **stack)
{
    while (*stack != NULL) {
        chore top = **stack;
        free(*stack);
        *stack = top.next;
        top.undo(top.what);
    }
}

void defer(void (*undo)(void *), void *what)
{
    push(&deferred, undo, what);
}

void lifetime_end(void)
{
    unwind(&deferred);
    unwind(&allocated);
}

void *test_memory(size_t size)
{
    void *memory = calloc(1, size);
    assert_non_null(memory);
    push(&allocated, free, memory);
    return memory;
}

char *test_copy(const void *bytes, size_t size)
{
    return bytes == NULL ? NULL : memcpy(test_memory(size + 1), bytes, size);
}

char *vtextf(const char *format, va_list arguments)
{
    char *text;
    assert_true(vasprintf(&text, format, arguments) >= 0);
    push(&allocated, free, text);
    return text;
}

char *textf(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = vtextf(format, arguments);
    va_end(arguments);
    return text;
}

const char *unique_name(const char *prefix)
{
    uint64_t random = 0;
    assert_int_equal(getrandom(&random, sizeof random, 0), sizeof random);
    return textf("%s_%012" PRIx64, prefix, random >> 16);
}
