#include "consumer/dispatch/lane.h"

#include "consumer/guard/guards.h"
#include "core/base/memory.h"

/* Large batches that write the same rows keep deadlocking, and one worker then beats several. */
enum { SERIAL_MS = 2000, LARGE_BATCH = 16 };

enum { PARKED_AT_ONCE = 1024 };

size_t txbox_lane_workers(const txbox_lane_limits *limits, int64_t now_ms)
{
    size_t level = limits->concurrency.limit;
    if (now_ms < limits->serial_until_ms)
        return 1;
    if (level == 0)
        return limits->workers > 0 ? limits->workers : TXBOX_WORKERS_MIN;
    return limits->workers > 0 ? MIN(level, limits->workers) : level;
}

size_t txbox_lane_group_size(const txbox_lane_limits *limits)
{
    return MAX(MIN(limits->group_size, limits->group_max), 1);
}

void txbox_lane_learn(txbox_lane_limits *limits, const txbox_assignment *done, bool has_backlog,
                      int64_t now_ms)
{
    txbox_concurrency_observe(&limits->concurrency, &done->calls, done->overhead_ms, has_backlog,
                              limits->workers);
    if (done->was_contended && done->taken >= LARGE_BATCH)
        limits->serial_until_ms = now_ms + SERIAL_MS;

    size_t size = txbox_lane_group_size(limits);
    if (done->fitting_size > 0)
        limits->group_size = MIN(size, done->fitting_size);
    else if (done->taken >= size)
        limits->group_size = size * 2;
}

void txbox_lane_settle_for_busy(txbox_lane_limits *limits)
{
    limits->concurrency.limit = MIN(limits->concurrency.limit, MAX(limits->busy, 1));
}

/* A batch takes its tokens together, and from one tenant's bucket. */
static size_t metered_group_max(const txbox_handler *handler, const txbox_settings *settings)
{
    if (handler->handle_batch == NULL || (settings->limit_rate > 0 && settings->limit_per_tenant))
        return 1;
    txbox_rate rate = {settings->limit_rate, (double)settings->limit_burst};
    return rate.per_second > 0 ? (size_t)MIN(txbox_rate_burst(rate), TXBOX_GROUP_MAX)
                               : TXBOX_GROUP_MAX;
}

void txbox_lane_configure(txbox_lane_limits *limits, const txbox_handler *handler,
                          const txbox_settings *settings)
{
    limits->workers = handler != NULL ? (size_t)settings->workers : 1;
    limits->group_max = handler != NULL ? (size_t)settings->group_max : PARKED_AT_ONCE;
    if (handler != NULL && txbox_guard_meters_runs(settings))
        limits->group_max = MIN(limits->group_max, metered_group_max(handler, settings));
}
