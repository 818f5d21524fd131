#include "relay/janitor.h"

#include "core/base/clock.h"
#include "core/base/health.h"
#include "core/base/log.h"
#include "core/base/metrics.h"
#include "core/base/thread.h"
#include "core/base/waker.h"
#include "core/store/row.h"
#include "core/store/schema.h"
#include "core/store/trip.h"
#include "relay/janitor.sql.h"
#include "relay/patience.h"

#include <stdatomic.h>

enum {
    ROUND_MIN_MS = 100,
    ROUND_MAX_MS = 2000,
    /* Each try for a lock that somebody keeps holds up the routes for a moment. */
    LOCKED_WAIT_MS = 10000,
};

struct txbox_janitor {
    txbox_settings settings;
    txbox_db *db;
    txbox_health *health;
    int timeouts;
    int64_t reclaim_at_ms;
    int locked_rounds;

    pthread_t thread;
    txbox_waker waker;
    atomic_bool is_stopping, has_ended;
};

static txbox_code measure_backlogs(txbox_janitor *janitor, txbox_error *err)
{
    PGresult *rows;
    txbox_code rc = txbox_trip_query(janitor->db, &rows, err, sql_backlogs);
    for (int row = 0; row < PQntuples(rows); row++) {
        const char *route = txbox_row_text(rows, row, 0);
        txbox_series *backlog = txbox_series_of(relay_backlog_messages, route);
        txbox_series *age = txbox_series_of(relay_oldest_age_seconds, route);
        if (PQgetisnull(rows, row, 1)) {
            txbox_series_hide(backlog);
            txbox_series_hide(age);
        } else {
            txbox_series_set(backlog, (double)txbox_row_int(rows, row, 1));
            txbox_series_set(age, txbox_row_double(rows, row, 2));
        }
    }
    PQclear(rows);
    return rc;
}

static txbox_code reclaim(txbox_janitor *janitor, txbox_error *err)
{
    const txbox_settings *settings = &janitor->settings;
    PGresult *rows;
    if (txbox_trip_query(janitor->db, &rows, err, sql_reclaim, settings->relay_keep_ms,
                         settings->relay_keep_bytes) != TXBOX_OK)
        return err->code;

    txbox_bytes outcome = txbox_row_bytes(rows, 0, 0);
    janitor->locked_rounds = txbox_bytes_are(outcome, "locked") ? janitor->locked_rounds + 1 : 0;
    janitor->reclaim_at_ms = txbox_now_ms() + MIN(janitor->locked_rounds * 500, LOCKED_WAIT_MS);
    if (txbox_bytes_are(outcome, "truncated"))
        txbox_log(TXBOX_LOG_DEBUG, "outbox.truncated", NULL, "emptied a segment of the outbox");
    else if (txbox_bytes_are(outcome, "unrouted"))
        txbox_log(TXBOX_LOG_WARN, "outbox.unrouted", NULL,
                  "messages that match no route are being kept; see: txbox route list");
    txbox_series_set(txbox_series_of(outbox_bytes, NULL), (double)txbox_row_int(rows, 0, 1));
    PQclear(rows);
    return TXBOX_OK;
}

static txbox_code make_round(txbox_janitor *janitor, txbox_error *err)
{
    if (txbox_schema_connect(janitor->db, err) != TXBOX_OK)
        return err->code;
    txbox_db_set_deadline(
        janitor->db, txbox_now_ms() + txbox_patience_ms(&janitor->settings, janitor->timeouts));
    txbox_code rc = measure_backlogs(janitor, err);
    if (rc == TXBOX_OK && txbox_now_ms() >= janitor->reclaim_at_ms)
        rc = reclaim(janitor, err);
    txbox_db_set_deadline(janitor->db, 0);
    janitor->timeouts = rc == TXBOX_OK ? 0 : janitor->timeouts + (rc == TXBOX_TIMEOUT);
    return rc;
}

static void *run(void *argument)
{
    txbox_janitor *janitor = argument;
    while (!janitor->is_stopping) {
        txbox_settings_refresh(&janitor->settings);
        int64_t wait_ms = MIN(MAX(janitor->settings.relay_keep_ms / 4, ROUND_MIN_MS), ROUND_MAX_MS);
        txbox_error err;
        if (make_round(janitor, &err) == TXBOX_OK)
            txbox_health_ok(janitor->health);
        else
            wait_ms = txbox_health_failed(janitor->health, &err);
        txbox_waker_sleep_us(&janitor->waker, wait_ms * 1000);
    }
    janitor->has_ended = true;
    return NULL;
}

txbox_janitor *txbox_janitor_start(txbox_options *options)
{
    txbox_janitor *janitor = txbox_alloc(1, sizeof *janitor);
    txbox_settings_resolve(&janitor->settings, options, TXBOX_SCOPE_PROCESS, NULL);
    janitor->db = txbox_db_new(&janitor->settings, "txbox retention");
    janitor->health = txbox_health_new("retention");
    txbox_waker_init(&janitor->waker);
    janitor->thread = txbox_thread_start("retention", run, janitor);
    return janitor;
}

bool txbox_janitor_stop(txbox_janitor *janitor)
{
    janitor->is_stopping = true;
    txbox_waker_wake(&janitor->waker);
    return janitor->has_ended;
}

void txbox_janitor_free(txbox_janitor *janitor)
{
    pthread_join(janitor->thread, NULL);
    txbox_waker_destroy(&janitor->waker);
    txbox_health_free(janitor->health);
    txbox_db_free(janitor->db);
    free(janitor);
}
