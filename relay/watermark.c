#include "relay/watermark.h"

#include "core/base/memory.h"

#include <utlist.h>

typedef struct txbox_page_end {
    uint64_t end;
    char *prev_snapshot, *cur_snapshot;
    int64_t last;
    bool ends_batch;
    bool is_bare; /* the page had nothing for this route */
    struct txbox_page_end *prev, *next;
} txbox_page_end;

static void drop(txbox_watermark *watermark, txbox_page_end *page)
{
    DL_DELETE(watermark->pages, page);
    free(page->prev_snapshot);
    free(page->cur_snapshot);
    free(page);
}

void txbox_watermark_add(txbox_watermark *watermark, uint64_t end, txbox_position position,
                         bool ends_batch)
{
    /* Pages of other routes' messages must not pile up behind one slow entry. */
    bool is_bare = watermark->pages != NULL && watermark->pages->prev->end == end;
    txbox_page_end *page = is_bare ? watermark->pages->prev : NULL;
    if (page == NULL || !page->is_bare) {
        page = txbox_alloc(1, sizeof *page);
        DL_APPEND(watermark->pages, page);
    }
    free(page->prev_snapshot);
    free(page->cur_snapshot);
    page->prev_snapshot = txbox_strdup(position.prev);
    page->cur_snapshot = txbox_strdup(position.cur);
    page->end = end;
    page->last = position.last;
    page->ends_batch = ends_batch;
    page->is_bare = is_bare;
}

static void forget_position(txbox_watermark *watermark)
{
    free((char *)watermark->reached.prev);
    free((char *)watermark->reached.cur);
}

static void reach(txbox_watermark *watermark, const char *prev, const char *cur, int64_t last)
{
    forget_position(watermark);
    watermark->reached = (txbox_position){txbox_strdup(prev), txbox_strdup(cur), last};
    watermark->has_moved = true;
}

void txbox_watermark_advance(txbox_watermark *watermark, uint64_t passed, int64_t last_seq)
{
    txbox_page_end *page;
    while ((page = watermark->pages) != NULL && page->end <= passed) {
        if (page->ends_batch)
            reach(watermark, page->cur_snapshot, page->cur_snapshot, 0);
        else
            reach(watermark, page->prev_snapshot, page->cur_snapshot, page->last);
        if (page->end == passed)
            last_seq = 0;
        drop(watermark, page);
    }
    if (page != NULL && last_seq != 0)
        reach(watermark, page->prev_snapshot, page->cur_snapshot, last_seq);
}

void txbox_watermark_free(txbox_watermark *watermark)
{
    while (watermark->pages != NULL)
        drop(watermark, watermark->pages);
    forget_position(watermark);
}
