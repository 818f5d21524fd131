#include "core/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

txbox_code txbox_error_set(txbox_error *err, txbox_code code, const char *format, ...)
{
    txbox_error fresh = {.code = code}; /* an argument may point into `err` */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.text, sizeof fresh.text, format, arguments);
    va_end(arguments);
    *err = fresh;
    return code;
}

txbox_code txbox_error_wrap(txbox_error *err, const char *format, ...)
{
    char context[sizeof err->text / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);

    txbox_error cause = *err;
    txbox_error_set(err, cause.code, "%s: %s", context, cause.text);
    memcpy(err->sqlstate, cause.sqlstate, sizeof err->sqlstate);
    return cause.code;
}
