#include "core/broker/stamp.h"

#include "core/base/memory.h"

#include <assert.h>
#include <xxhash.h>

enum { BASE = 36, CHECKS = BASE * BASE * BASE * BASE };

/* The fields in their order, and the most digits of each. No sum of them can overflow. */
enum {
    ORIGIN,
    CHECK,
    RUN,
    SINCE_PREVIOUS,
    IN_RUN,
    UNCONFIRMED,
    PARTITIONS,
    OLD_PARTITIONS,
    FIELDS
};
static const size_t widths[FIELDS] = {8, 4, 11, 11, 9, 4, 4, 4};

static const char digits[] = "0123456789abcdefghijklmnopqrstuvwxyz";

uint32_t txbox_stamp_check(txbox_bytes topic, int32_t stream)
{
    return (uint32_t)(XXH3_64bits_withSeed(topic.data, topic.size, (uint64_t)stream) % CHECKS);
}

txbox_bytes txbox_stamp_print(const txbox_stamp *stamp, uint32_t check, char text[TXBOX_STAMP_SIZE])
{
    const int64_t fields[FIELDS] = {
        stamp->origin,
        check,
        stamp->run,
        stamp->previous != 0 ? stamp->run - stamp->previous : 0,
        stamp->number - stamp->run,
        stamp->number - MAX(stamp->confirmed + 1, stamp->run),
        stamp->partitions,
        stamp->old_partitions,
    };
    char *end = text + TXBOX_STAMP_SIZE - 1, *start = end;
    *end = '\0';
    for (int field = stamp->partitions != 0 ? FIELDS : PARTITIONS; field-- > 0;) {
        uint64_t rest = (uint64_t)fields[field];
        do {
            assert(start > text + 1);
            *--start = digits[rest % BASE];
        } while ((rest /= BASE) != 0);
        if (field > 0)
            *--start = '.';
    }
    return (txbox_bytes){start, (size_t)(end - start)};
}

/* How many fields there are; 0 if one is malformed. */
static size_t split(txbox_bytes text, int64_t fields[FIELDS])
{
    size_t field = 0, width = 0;
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        int digit = c >= '0' && c <= '9' ? c - '0' : c >= 'a' && c <= 'z' ? c - 'a' + 10 : -1;
        if (c == '.' && width > 0 && field + 1 < FIELDS) {
            field++;
            width = 0;
        } else if (digit >= 0 && ++width <= widths[field]) {
            fields[field] = fields[field] * BASE + digit;
        } else {
            return 0;
        }
    }
    return width > 0 ? field + 1 : 0;
}

txbox_stamp txbox_stamp_parse(txbox_bytes text, uint32_t check)
{
    int64_t fields[FIELDS] = {0};
    size_t count = split(text, fields);
    bool has_grown = count == FIELDS && fields[OLD_PARTITIONS] > 0 &&
                     fields[OLD_PARTITIONS] < fields[PARTITIONS];
    if ((count != PARTITIONS && !has_grown) || fields[CHECK] != check || fields[ORIGIN] == 0 ||
        fields[SINCE_PREVIOUS] >= fields[RUN] || fields[UNCONFIRMED] > fields[IN_RUN])
        return (txbox_stamp){0};

    int64_t run = fields[RUN], confirmed_in_run = fields[IN_RUN] - fields[UNCONFIRMED];
    int64_t previous = fields[SINCE_PREVIOUS] != 0 ? run - fields[SINCE_PREVIOUS] : 0;
    return (txbox_stamp){.origin = fields[ORIGIN],
                         .number = run + fields[IN_RUN],
                         .run = run,
                         .previous = previous,
                         .confirmed = confirmed_in_run > 0 ? run + confirmed_in_run - 1 : previous,
                         .partitions = (int32_t)fields[PARTITIONS],
                         .old_partitions = (int32_t)fields[OLD_PARTITIONS]};
}
