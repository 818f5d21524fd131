/* A set of positive numbers, as PostgreSQL's int8multirange holds one. */
#pragma once

#include "core/base/bytes.h"

typedef struct {
    int64_t first, end; /* `end` is not in it */
} txbox_range;

/* Starts as {0}. */
typedef struct {
    txbox_range *items; /* in order, none touching another */
    size_t count, capacity;
} txbox_ranges;

void txbox_ranges_add(txbox_ranges *set, int64_t first, int64_t end);

/* The first run of numbers from `from` on that are not in the set. It may end at INT64_MAX. */
txbox_range txbox_ranges_hole(const txbox_ranges *set, int64_t from);

/* Both in a multirange's text form. */
void txbox_ranges_print(const txbox_ranges *set, txbox_buffer *out);
void txbox_ranges_add_text(txbox_ranges *set, const char *text);

void txbox_ranges_free(txbox_ranges *set);
