#include "relay/trail.h"

#include "core/base/memory.h"

#include <utlist.h>

typedef struct txbox_mark {
    uint64_t end;
    char *prev_snapshot, *cur_snapshot;
    int64_t last;
    bool ends_batch;
    bool is_bare; /* the page had nothing for this route */
    struct txbox_mark *prev, *next;
} txbox_mark;

static void drop(txbox_trail *trail, txbox_mark *mark)
{
    DL_DELETE(trail->marks, mark);
    free(mark->prev_snapshot);
    free(mark->cur_snapshot);
    free(mark);
}

void txbox_trail_add(txbox_trail *trail, uint64_t end, txbox_position position, bool ends_batch)
{
    /* Pages of other routes' messages must not pile up behind one slow entry. */
    bool is_bare = trail->marks != NULL && trail->marks->prev->end == end;
    txbox_mark *mark = is_bare ? trail->marks->prev : NULL;
    if (mark == NULL || !mark->is_bare) {
        mark = txbox_alloc(1, sizeof *mark);
        DL_APPEND(trail->marks, mark);
    }
    free(mark->prev_snapshot);
    free(mark->cur_snapshot);
    mark->prev_snapshot = txbox_strdup(position.prev);
    mark->cur_snapshot = txbox_strdup(position.cur);
    mark->end = end;
    mark->last = position.last;
    mark->ends_batch = ends_batch;
    mark->is_bare = is_bare;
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
    txbox_mark *mark;
    while ((mark = trail->marks) != NULL && mark->end <= passed) {
        if (mark->ends_batch)
            reach(trail, mark->cur_snapshot, mark->cur_snapshot, 0);
        else
            reach(trail, mark->prev_snapshot, mark->cur_snapshot, mark->last);
        if (mark->end == passed)
            last_seq = 0;
        drop(trail, mark);
    }
    if (mark != NULL && last_seq != 0)
        reach(trail, mark->prev_snapshot, mark->cur_snapshot, last_seq);
}

void txbox_trail_free(txbox_trail *trail)
{
    while (trail->marks != NULL)
        drop(trail, trail->marks);
    forget_position(trail);
}
