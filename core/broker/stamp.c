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

/* Adds the number and a dot, and returns the new size. */
static size_t add_field(char text[TXBOX_STAMP_SIZE], size_t size, uint64_t number)
{
    size_t end = size + 1;
    for (uint64_t rest = number / BASE; rest != 0; rest /= BASE)
        end++;
    assert(end < TXBOX_STAMP_SIZE);
    for (size_t at = end; at > size; number /= BASE)
        text[--at] = digits[number % BASE];
    text[end] = '.';
    return end + 1;
}

size_t txbox_stamp_print_run(const txbox_stamp *stamp, uint32_t check, char text[TXBOX_STAMP_SIZE])
{
    size_t size = add_field(text, 0, (uint64_t)stamp->origin);
    size = add_field(text, size, check);
    size = add_field(text, size, (uint64_t)stamp->run);
    return add_field(text, size,
                     (uint64_t)(stamp->previous != 0 ? stamp->run - stamp->previous : 0));
}

txbox_bytes txbox_stamp_print_rest(const txbox_stamp *stamp, char text[TXBOX_STAMP_SIZE],
                                   size_t size)
{
    size = add_field(text, size, (uint64_t)(stamp->number - stamp->run));
    size = add_field(text, size, (uint64_t)(stamp->number - MAX(stamp->confirmed + 1, stamp->run)));
    if (stamp->partitions != 0) {
        size = add_field(text, size, (uint64_t)stamp->partitions);
        size = add_field(text, size, (uint64_t)stamp->old_partitions);
    }
    text[--size] = '\0';
    return (txbox_bytes){text, size};
}

txbox_bytes txbox_stamp_print(const txbox_stamp *stamp, uint32_t check, char text[TXBOX_STAMP_SIZE])
{
    return txbox_stamp_print_rest(stamp, text, txbox_stamp_print_run(stamp, check, text));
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
