/* The input as each kind of value that people type, as a time, and as a Retry-After header. */
#include "core/base/timestamp.h"
#include "core/base/units.h"
#include "core/resilience/retry_after.h"
#include "tests/fuzz/fuzz.h"

#include <inttypes.h>
#include <math.h>

static void check_whole(txbox_code (*parse)(const char *, int64_t *, txbox_error *),
                        const char *text, const char *smallest_unit)
{
    int64_t value = -1, again = -1;
    txbox_error err;
    txbox_code rc = parse(text, &value, &err);
    if (rc != TXBOX_OK) {
        assert_refused(rc, &err);
        return;
    }
    char *plain = txbox_format("%" PRId64 "%s", value, smallest_unit);
    assert(parse(plain, &again, &err) == TXBOX_OK && again == value);
    free(plain);
}

static void check_real(txbox_code (*parse)(const char *, double *, txbox_error *), const char *text)
{
    double value = -1;
    txbox_error err;
    txbox_code rc = parse(text, &value, &err);
    if (rc == TXBOX_OK)
        assert(isfinite(value) && value >= 0);
    else
        assert_refused(rc, &err);
}

static void a_time_prints_as_itself(const char *text)
{
    int64_t us = 0, again = 0;
    txbox_error err;
    if (txbox_timestamp_parse(text, &us, &err) != TXBOX_OK)
        return;
    txbox_buffer printed = {0};
    txbox_timestamp_print(&printed, us);
    assert(txbox_timestamp_parse(printed.data, &again, &err) == TXBOX_OK && again == us);
    txbox_buffer_free(&printed);
}

void fuzz(txbox_bytes input, char *text)
{
    (void)input;
    check_whole(txbox_parse_count, text, "");
    check_whole(txbox_parse_duration, text, "ms");
    check_whole(txbox_parse_size, text, "B");
    check_real(txbox_parse_rate, text);
    check_real(txbox_parse_percent, text);
    txbox_parse_bool(text, &(bool){0}, &(txbox_error){0});
    a_time_prints_as_itself(text);

    int64_t us = 0;
    if (txbox_timestamp_parse_past(text, &us, &(txbox_error){0}) == TXBOX_OK)
        assert(us >= 0);
    int64_t wait_ms = txbox_retry_after_ms(text, INT64_C(1800000000000));
    assert(wait_ms >= 0 && wait_ms <= TXBOX_RETRY_AFTER_MAX_MS);
}
