#include "consumer/dispatch/ranges.h"

#include "core/base/memory.h"

#include <inttypes.h>

/* The first range that reaches `number`, or touches it. */
static size_t find(const txbox_ranges *set, int64_t number)
{
    size_t low = 0, high = set->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (set->items[middle].end < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void txbox_ranges_add(txbox_ranges *set, int64_t first, int64_t end)
{
    if (first >= end)
        return;
    size_t from = find(set, first), to = from;
    for (; to < set->count && set->items[to].first <= end; to++) {
        first = MIN(first, set->items[to].first);
        end = MAX(end, set->items[to].end);
    }
    if (set->count == set->capacity) {
        set->capacity = MAX(2 * set->capacity, 4);
        set->items = txbox_realloc(set->items, set->capacity, sizeof *set->items);
    }
    if (to != from + 1)
        memmove(&set->items[from + 1], &set->items[to], (set->count - to) * sizeof *set->items);
    set->items[from] = (txbox_range){first, end};
    set->count = set->count + 1 - (to - from);
}

txbox_range txbox_ranges_hole(const txbox_ranges *set, int64_t from)
{
    size_t next = find(set, from);
    if (next < set->count && set->items[next].first <= from)
        from = set->items[next++].end;
    return (txbox_range){from, next < set->count ? set->items[next].first : INT64_MAX};
}

void txbox_ranges_print(const txbox_ranges *set, txbox_buffer *out)
{
    txbox_buffer_add(out, "{", 1);
    for (size_t i = 0; i < set->count; i++)
        txbox_buffer_printf(out, "%s[%" PRId64 ",%" PRId64 ")", i > 0 ? "," : "",
                            set->items[i].first, set->items[i].end);
    txbox_buffer_add(out, "}", 1);
}

void txbox_ranges_add_text(txbox_ranges *set, const char *text)
{
    while ((text = strchr(text, '[')) != NULL) {
        char *comma;
        int64_t first = strtoll(++text, &comma, 10);
        txbox_ranges_add(set, first, strtoll(comma + 1, NULL, 10));
    }
}

void txbox_ranges_free(txbox_ranges *set)
{
    free(set->items);
    *set = (txbox_ranges){0};
}
