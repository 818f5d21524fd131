/* A record for each of the most recently used keys, in bounded memory. Not thread-safe. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { TXBOX_RECENT_MAX = 65536 };

/* Starts as {0}. */
typedef struct {
    struct txbox_recent_entry *entries;
} txbox_recent;

/* The key's record, zeroed if it is new. It lasts until the next call. */
void *txbox_recent_use(txbox_recent *recent, int64_t key, size_t record_size);

/* NULL if the key has none. */
void *txbox_recent_find(const txbox_recent *recent, int64_t key);

void txbox_recent_forget(txbox_recent *recent, int64_t key);
void txbox_recent_clear(txbox_recent *recent);
