/* Making untrusted bytes safe to show, and suggesting what a user meant. */
#pragma once

#include "core/base/bytes.h"

/* True for valid UTF-8 with no NUL: what PostgreSQL's text and a JSON string can hold. */
bool txbox_text_is_valid(txbox_bytes bytes);

/* Appends at most `limit` bytes of `bytes`, then "..." if there are more. Control characters,
 * direction overrides and invalid UTF-8 become \n, \t, \r or \xNN, so the result is one line that
 * is safe for a terminal, a log and a text column. */
void txbox_text_escape(txbox_buffer *out, txbox_bytes bytes, size_t limit);

/* Finds the candidate closest to a mistyped word. Starts as {.word = typed}. */
typedef struct {
    const char *word;
    const char *best;
    size_t distance;
} txbox_nearest;

/* `candidate` must outlive the search. */
void txbox_nearest_offer(txbox_nearest *nearest, const char *candidate);
