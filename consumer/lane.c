#include "consumer/lane.h"

#include "core/base/memory.h"

/* Large groups that write the same rows keep deadlocking, and one worker then beats several. */
enum { SINGLE_FILE_MS = 2000, LARGE_BATCH = 16 };

bool txbox_lane_has_room(const txbox_lane_pace *pace, int64_t now_ms)
{
    return pace->busy < (now_ms < pace->single_file_until_ms ? 1 : pace->workers);
}

size_t txbox_lane_batch_size(const txbox_lane_pace *pace)
{
    return MAX(MIN(pace->batch_size, pace->group_max), 1);
}

void txbox_lane_learn(txbox_lane_pace *pace, const txbox_batch *batch, int64_t now_ms)
{
    size_t size = txbox_lane_batch_size(pace);
    if (batch->was_contended && batch->count >= LARGE_BATCH)
        pace->single_file_until_ms = now_ms + SINGLE_FILE_MS;

    if (batch->had_trouble)
        pace->batch_size = size / 2;
    else if (batch->settled < batch->count)
        pace->batch_size = MIN(size, batch->settled);
    else if (!batch->was_quick)
        pace->batch_size = size - size / 4;
    else if (batch->count >= size)
        pace->batch_size = size * 2;
}
