#include "core/base/timestamp.h"

#include "core/base/clock.h"
#include "core/base/memory.h"
#include "core/base/units.h"

#include <ctype.h>
#include <time.h>

enum { SECOND_US = 1000000 };

/* Moves `text` past what matches, if it does. */
static bool take(const char **text, const char *format, struct tm *fields)
{
    struct tm tried = *fields;
    const char *rest = strptime(*text, format, &tried);
    if (rest == NULL)
        return false;
    *text = rest;
    *fields = tried;
    return true;
}

static int64_t take_fraction_us(const char **text)
{
    int64_t us = 0;
    if (**text != '.' || !isdigit((unsigned char)(*text)[1]))
        return 0;
    for (int64_t worth = SECOND_US / 10; isdigit((unsigned char)*++*text); worth /= 10)
        us += (**text - '0') * worth;
    return us;
}

static bool parse(const char *text, int64_t *us)
{
    struct tm fields = {0};
    if (!take(&text, "%Y-%m-%d", &fields))
        return false;
    int64_t fraction_us = 0;
    if ((take(&text, "T%H:%M", &fields) || take(&text, " %H:%M", &fields)) &&
        take(&text, ":%S", &fields))
        fraction_us = take_fraction_us(&text);
    if (!take(&text, " %z", &fields))
        take(&text, " UTC", &fields);

    int64_t offset_s = fields.tm_gmtoff;
    int day = fields.tm_mday;
    *us = (timegm(&fields) - offset_s) * SECOND_US + fraction_us;
    return text[strspn(text, " ")] == '\0' && fields.tm_mday == day /* not February 30 */ &&
           *us >= 0 && *us <= TXBOX_TIMESTAMP_MAX_US;
}

txbox_code txbox_timestamp_parse(const char *text, int64_t *us, txbox_error *err)
{
    if (parse(text, us))
        return TXBOX_OK;
    return txbox_error_set(err, TXBOX_INVALID,
                           "\"%.40s\" is not a time such as 2027-01-31 or 2027-01-31T22:00:00Z",
                           text);
}

void txbox_timestamp_print(txbox_buffer *out, int64_t us)
{
    time_t seconds = us / SECOND_US;
    struct tm fields;
    char text[32];
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &fields));
    txbox_buffer_printf(out, "%s.%06dZ", text, (int)(us % SECOND_US));
}

txbox_code txbox_timestamp_parse_past(const char *text, int64_t *us, txbox_error *err)
{
    int64_t ago_ms = 0, now_us = txbox_wall_us();
    bool has_unit =
        isdigit((unsigned char)*text) && isalpha((unsigned char)text[strspn(text, "0123456789. ")]);
    if (txbox_parse_duration(text, &ago_ms, err) == TXBOX_OK)
        *us = now_us - MIN(ago_ms, now_us / 1000) * 1000;
    else if (has_unit) /* so the fault is in its unit */
        return err->code;
    else if (txbox_timestamp_parse(text, us, err) != TXBOX_OK)
        return txbox_error_set(err, TXBOX_INVALID,
                               "\"%.40s\" is not a time such as 2h, 2027-01-31 or 2027-01-31T22:00",
                               text);
    return TXBOX_OK;
}
