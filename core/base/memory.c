#include "core/base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *or_abort(void *block)
{
    if (block == NULL)
        abort();
    return block;
}

void *txbox_alloc(size_t count, size_t size)
{
    return or_abort(calloc(MAX(count, 1), size));
}

void *txbox_realloc(void *block, size_t count, size_t size)
{
    return or_abort(reallocarray(block, MAX(count, 1), size));
}

char *txbox_strdup(const char *text)
{
    return or_abort(strdup(text));
}

char *txbox_format(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    return or_abort(size < 0 ? NULL : text);
}
