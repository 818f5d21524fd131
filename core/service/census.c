#include "core/service/census.h"

#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/base/memory.h"
#include "core/base/metrics.h"
#include "core/base/thread.h"
#include "core/base/waker.h"
#include "core/service/census.sql.h"
#include "core/store/row.h"
#include "core/store/schema.h"

#include <stdatomic.h>

/* A slow count is repeated seldom, but not so seldom that a full parking stays paused for long. */
enum { IDLE_PER_BUSY = 50, LONGEST_WAIT_MS = 60000 };
enum { KIND, OWNER, STATE, MESSAGES, BYTES, HELD_KEYS };

struct txbox_census {
    txbox_db *db;
    const char *consumer;
    int64_t shortest_wait_ms;
    _Atomic int64_t parked_bytes;
    pthread_t thread;
    txbox_waker stop;
};

static void show_row(txbox_census *census, const PGresult *rows, int row)
{
    const char *kind = txbox_row_text(rows, row, KIND), *owner = txbox_row_text(rows, row, OWNER);
    census->parked_bytes = txbox_row_int(rows, row, BYTES);
    txbox_series_set(
        txbox_series_of(parked_messages, kind, owner, txbox_row_text(rows, row, STATE)),
        (double)txbox_row_int(rows, row, MESSAGES));
    txbox_series_set(txbox_series_of(parked_bytes, kind, owner), (double)census->parked_bytes);
    txbox_series_set(txbox_series_of(held_keys, kind, owner),
                     (double)txbox_row_int(rows, row, HELD_KEYS));
}

/* Returns how long to wait before the next. It is the heartbeat that reports an outage. */
static int64_t count(txbox_census *census)
{
    txbox_error err;
    if (txbox_schema_connect(census->db, &err) != TXBOX_OK)
        return census->shortest_wait_ms;

    int64_t start_ms = txbox_now_ms();
    PGresult *rows = NULL;
    txbox_db_queue(census->db, "SELECT set_config('jit', 'off', true)");
    txbox_code rc = txbox_db_query(census->db, &rows, &err, sql_census, census->consumer);
    for (int row = 0; row < PQntuples(rows); row++)
        show_row(census, rows, row);
    PQclear(rows);
    if (rc != TXBOX_OK && rc != TXBOX_UNAVAILABLE)
        txbox_log(TXBOX_LOG_WARN, "census.failed", NULL, "parked messages were not counted: %s",
                  err.text);
    int64_t wait_ms = MIN((txbox_now_ms() - start_ms) * IDLE_PER_BUSY, LONGEST_WAIT_MS);
    return MAX(wait_ms, census->shortest_wait_ms);
}

static void *run(void *argument)
{
    txbox_census *census = argument;
    while (!txbox_waker_sleep_us(&census->stop, count(census) * 1000))
        continue;
    return NULL;
}

txbox_census *txbox_census_start(const txbox_settings *settings, const char *consumer)
{
    txbox_census *census = txbox_alloc(1, sizeof *census);
    census->db = txbox_db_new(settings, "txbox census");
    census->consumer = consumer;
    census->shortest_wait_ms = settings->instance_heartbeat_ms;
    txbox_waker_init(&census->stop);
    census->thread = txbox_thread_start("census", run, census);
    return census;
}

void txbox_census_stop(txbox_census *census)
{
    txbox_waker_wake(&census->stop);
    pthread_join(census->thread, NULL);
    txbox_waker_destroy(&census->stop);
    txbox_db_free(census->db);
    free(census);
}

int64_t txbox_census_parked_bytes(const txbox_census *census)
{
    return census->parked_bytes;
}
