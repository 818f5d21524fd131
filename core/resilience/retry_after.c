#include "core/resilience/retry_after.h"

#include <locale.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const char spaces[] = " \t\r\n";

static bool is_at_end(const char *rest)
{
    return rest != NULL && rest[strspn(rest, spaces)] == '\0';
}

/* In the C locale, whatever the program's. */
static double seconds_asked(const char *value, double unix_now_s, locale_t plain)
{
    static const char *const date_forms[] = {
        "%a, %d %b %Y %T GMT", /* Sun, 06 Nov 1994 08:49:37 GMT */
        "%a, %d-%b-%y %T GMT", /* Sunday, 06-Nov-94 08:49:37 GMT */
        "%a %b %d %T %Y",      /* Sun Nov  6 08:49:37 1994 */
    };
    if (is_at_end(value + strspn(value, "0123456789.")))
        return strtod_l(value, NULL, plain);
    for (size_t i = 0; i < sizeof date_forms / sizeof *date_forms; i++) {
        struct tm date = {0};
        if (is_at_end(strptime_l(value, date_forms[i], &date, plain)))
            return (double)timegm(&date) - unix_now_s;
    }
    return 0;
}

int64_t txbox_retry_after_ms(const char *value, int64_t unix_now_ms)
{
    if (value == NULL)
        return 0;
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    double seconds =
        seconds_asked(value + strspn(value, spaces), (double)unix_now_ms / 1000, plain);
    freelocale(plain);
    return llround(fmin(fmax(seconds * 1000, 0), TXBOX_RETRY_AFTER_MAX_MS));
}
