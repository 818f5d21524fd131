#include "relay/trail.h"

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

static void drop(txbox_trail *trail, txbox_page_end *page)
{
    DL_DELETE(trail->pages, page);
    free(page->prev_snapshot);
    free(page->cur_snapshot);
    free(page);
}

void txbox_trail_add(txbox_trail *trail, uint64_t end, txbox_position position, bool ends_batch)
{
    /* Pages of other routes' messages must not pile up behind one slow entry. */
    bool is_bare = trail->pages != NULL && trail->pages->prev->end == end;
    txbox_page_end *page = is_bare ? trail->pages->prev : NULL;
    if (page == NULL || !page->is_bare) {
        page = txbox_alloc(1, sizeof *page);
        DL_APPEND(trail->pages, page);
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

static void forget_position(txbox_trail *trail)
{
    free((char *)trail->reached.prev);
    free((char *)trail->reached.cur);
}

static void reach(txbox_trail *trail, const char *prev, const char *cur, int64_t last)
{
    forget_position(trail);
    trail->reached = (txbox_position){txbox_strdup(prev), txbox_strdup(cur), last};
    trail->has_moved = true;
}

void txbox_trail_advance(txbox_trail *trail, uint64_t passed, int64_t last_seq)
{
    txbox_page_end *page;
    while ((page = trail->pages) != NULL && page->end <= passed) {
        if (page->ends_batch)
            reach(trail, page->cur_snapshot, page->cur_snapshot, 0);
        else
            reach(trail, page->prev_snapshot, page->cur_snapshot, page->last);
        if (page->end == passed)
            last_seq = 0;
        drop(trail, page);
    }
    if (page != NULL && last_seq != 0)
        reach(trail, page->prev_snapshot, page->cur_snapshot, last_seq);
}

void txbox_trail_free(txbox_trail *trail)
{
    while (trail->pages != NULL)
        drop(trail, trail->pages);
    forget_position(trail);
}
