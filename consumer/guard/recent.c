#include "consumer/guard/recent.h"

#include "core/base/memory.h"

#include <uthash.h>

/* uthash keeps entries in the order they were added, so the first is the least recently used. */
typedef struct txbox_recent_entry {
    int64_t key;
    UT_hash_handle hh;
    max_align_t record[];
} entry;

static entry *find(const txbox_recent *recent, int64_t key)
{
    entry *found;
    HASH_FIND(hh, recent->entries, &key, sizeof key, found);
    return found;
}

static entry *take_out(txbox_recent *recent, entry *found)
{
    if (found != NULL)
        HASH_DEL(recent->entries, found);
    return found;
}

void *txbox_recent_use(txbox_recent *recent, int64_t key, size_t record_size)
{
    entry *used = take_out(recent, find(recent, key));
    if (used == NULL) {
        used = txbox_alloc(1, sizeof *used + record_size);
        used->key = key;
    }
    HASH_ADD(hh, recent->entries, key, sizeof key, used);
    if (HASH_COUNT(recent->entries) > TXBOX_RECENT_MAX && recent->entries != used)
        free(take_out(recent, recent->entries));
    return used->record;
}

void *txbox_recent_find(const txbox_recent *recent, int64_t key)
{
    entry *found = find(recent, key);
    return found ? found->record : NULL;
}

void txbox_recent_forget(txbox_recent *recent, int64_t key)
{
    free(take_out(recent, find(recent, key)));
}

void txbox_recent_clear(txbox_recent *recent)
{
    entry *next = recent->entries;
    HASH_CLEAR(hh, recent->entries);
    while (next != NULL) {
        entry *done = next;
        next = done->hh.next;
        free(done);
    }
}
