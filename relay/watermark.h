/* Turns "this many entries have left the window" into a position in the outbox. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* As in the table txbox.position. Snapshots are in PostgreSQL's text form. */
typedef struct {
    const char *prev, *cur;
    int64_t last;
} txbox_position;

/* The pages whose entries are in the window, oldest first. Starts as {0}. */
typedef struct {
    struct txbox_page_end *pages;
    txbox_position reached;
    bool has_moved; /* since the caller last cleared it */
} txbox_watermark;

/* Notes a page. Its entries end at `end`, counted from the window's first ever, and passing them
 * all reaches `position`. */
void txbox_watermark_add(txbox_watermark *watermark, uint64_t end, txbox_position position,
                         bool ends_batch);

/* The window's first `passed` entries are dealt with. `last_seq` is that of the last of them if it
 * is a row of the outbox that was passed just now, and otherwise 0. */
void txbox_watermark_advance(txbox_watermark *watermark, uint64_t passed, int64_t last_seq);

void txbox_watermark_free(txbox_watermark *watermark);
