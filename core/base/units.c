#include "core/base/units.h"

#include "core/base/text.h"

#include <ctype.h>
#include <math.h>

typedef struct {
    const char *spellings; /* with bars between */
    double factor;
} unit;

/* A spelling, in exactly this letter case, that people use for two things. */
typedef struct {
    const char *spelling;
    const char *readings;
    const char *instead;
} ambiguity;

typedef struct {
    const char *example;
    const unit *units;            /* ends with {0} */
    const ambiguity *ambiguities; /* likewise; or NULL */
} quantity;

/* Doubles hold whole numbers exactly up to here. */
static const double LARGEST = 9e15;

/* Not strtod, which follows the locale and takes hex, exponents, "inf" and "nan". */
static bool read_decimal(const char **text, double *number)
{
    const char *c = *text;
    double digits = 0, scale = 1;
    for (; isdigit((unsigned char)*c); c++)
        digits = digits * 10 + (*c - '0');
    if (c[0] == '.' && isdigit((unsigned char)c[1])) {
        for (c++; isdigit((unsigned char)*c); c++) {
            digits = digits * 10 + (*c - '0');
            scale *= 10;
        }
    }
    bool found = c != *text;
    *number = digits / scale;
    *text = c + strspn(c, " ");
    return found;
}

static txbox_code parse(const char *text, const quantity *kind, double *value, txbox_error *err)
{
    const char *suffix = text;
    double number;
    bool has_number = read_decimal(&suffix, &number);
    for (const ambiguity *a = kind->ambiguities; has_number && a && a->spelling != NULL; a++) {
        if (strcmp(suffix, a->spelling) == 0)
            return txbox_error_set(err, TXBOX_INVALID, "\"%.40s\" is ambiguous: %s; write %s", text,
                                   a->readings, a->instead);
    }
    for (const unit *u = kind->units; has_number && u->spellings != NULL; u++) {
        if (!txbox_word_is_in(u->spellings, suffix) && !(number == 0 && *suffix == '\0'))
            continue;
        *value = number * u->factor;
        if (*value <= LARGEST)
            return TXBOX_OK;
        return txbox_error_set(err, TXBOX_INVALID, "\"%.40s\" is too large", text);
    }
    const char *fault = has_number && *suffix == '\0' ? "needs a unit" : "cannot be read";
    return txbox_error_set(err, TXBOX_INVALID, "\"%.40s\" %s; write %s", text, fault,
                           kind->example);
}

static txbox_code parse_whole(const char *text, const quantity *kind, const char *smallest,
                              int64_t *whole, txbox_error *err)
{
    double value = 0;
    if (parse(text, kind, &value, err) != TXBOX_OK)
        return err->code;
    *whole = llround(value);
    if (fabs(value - (double)*whole) > 1e-6)
        return txbox_error_set(err, TXBOX_INVALID, "\"%.40s\" is not a whole number%s", text,
                               smallest);
    return TXBOX_OK;
}

txbox_code txbox_parse_bool(const char *text, bool *truth, txbox_error *err)
{
    *truth = txbox_word_is_in("true|yes|on|1", text);
    if (*truth || txbox_word_is_in("false|no|off|0", text))
        return TXBOX_OK;
    return txbox_error_set(err, TXBOX_INVALID, "\"%.40s\" is neither true nor false", text);
}

txbox_code txbox_parse_count(const char *text, int64_t *count, txbox_error *err)
{
    static const unit units[] = {{"", 1}, {0}};
    static const quantity kind = {"a whole number in digits, such as 1000", units};
    /* "1.000" is a thousand in much of the world. */
    if (strchr(text, '.') != NULL)
        return txbox_error_set(err, TXBOX_INVALID, "\"%.40s\" cannot be read; write %s", text,
                               kind.example);
    return parse_whole(text, &kind, "", count, err);
}

txbox_code txbox_parse_duration(const char *text, int64_t *ms, txbox_error *err)
{
    static const unit units[] = {
        {"ms|msec|millisecond|milliseconds", 1},
        {"s|sec|secs|second|seconds", 1e3},
        {"m|min|mins|minute|minutes", 60e3},
        {"h|hr|hrs|hour|hours", 3600e3},
        {"d|day|days", 86400e3},
        {0},
    };
    static const ambiguity ambiguities[] = {
        {"M", "M could mean minutes or months", "m for minutes, or a month as 30d"},
        {0},
    };
    static const quantity kind = {"a duration such as 250ms, 30s, 5m, 2h or 15d", units,
                                  ambiguities};
    return parse_whole(text, &kind, " of milliseconds", ms, err);
}

txbox_code txbox_parse_size(const char *text, int64_t *bytes, txbox_error *err)
{
    static const unit units[] = {
        {"B|byte|bytes", 1}, {"kB", 1e3},     {"MB", 1e6},     {"GB", 1e9},     {"TB", 1e12},
        {"KiB", 0x1p10},     {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40}, {0},
    };
    static const char bits[] = "b could mean bits or bytes",
                      bytes_only[] = "bytes, with a capital B";
    static const char base[] = "it could mean a power of 1000 or of 1024";
    static const ambiguity ambiguities[] = {
        {"Kb", bits, bytes_only},  {"Mb", bits, bytes_only},
        {"Gb", bits, bytes_only},  {"Tb", bits, bytes_only},
        {"Kib", bits, bytes_only}, {"Mib", bits, bytes_only},
        {"Gib", bits, bytes_only}, {"Tib", bits, bytes_only},
        {"k", base, "kB or KiB"},  {"K", base, "kB or KiB"},
        {"M", base, "MB or MiB"},  {"G", base, "GB or GiB"},
        {"T", base, "TB or TiB"},  {0},
    };
    static const quantity kind = {"a size such as 512B, 64KiB, 16MB or 1GiB", units, ambiguities};
    double value = 0;
    txbox_code rc = parse(text, &kind, &value, err);
    *bytes = rc == TXBOX_OK ? llround(value) : 0;
    return rc;
}

txbox_code txbox_parse_rate(const char *text, double *per_second, txbox_error *err)
{
    static const unit units[] = {
        {"/s|/sec|/second", 1},
        {"/m|/min|/minute", 1.0 / 60},
        {"/h|/hour", 1.0 / 3600},
        {0},
    };
    static const ambiguity ambiguities[] = {
        {"/M", "M could mean a minute or a month", "/m for a minute, or else a rate per hour"},
        {0},
    };
    static const quantity kind = {"a rate such as 50/s, 600/m or 10/h, or none", units,
                                  ambiguities};
    *per_second = 0;
    if (txbox_word_is_in("none", text))
        return TXBOX_OK;
    txbox_code rc = parse(text, &kind, per_second, err);
    if (rc == TXBOX_OK && *per_second == 0)
        return txbox_error_set(err, TXBOX_INVALID, "a rate cannot be 0; for no limit, write none");
    return rc;
}

txbox_code txbox_parse_percent(const char *text, double *fraction, txbox_error *err)
{
    static const unit units[] = {{"%", 0.01}, {0}};
    static const quantity kind = {"a percentage such as 50%", units};
    return parse(text, &kind, fraction, err);
}
