#include "consumer/housekeeper.h"

#include "consumer/guard/state.h"
#include "consumer/housekeeper.sql.h"
#include "consumer/retries.h"
#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/base/memory.h"
#include "core/base/thread.h"
#include "core/service/health.h"
#include "core/store/row.h"
#include "core/store/schema.h"
#include "core/store/trip.h"

#include <inttypes.h>
#include <unistd.h>

enum {
    CHORES_MS = 1000,
    NEXT_SWEEP_MS = 20,
    /* Lets retries gather, so that they are read several at a time. */
    PAUSE_MIN_MS = 5,
};

struct txbox_housekeeper {
    txbox_consumer *consumer;
    txbox_settings settings;
    txbox_db *db;
    txbox_workers *pool;
    txbox_retries *retries;
    txbox_health *health;
    const atomic_bool *is_behind;
    int64_t registered_retention_ms;
    int64_t chores_due_ms, sweep_due_ms;

    pthread_t thread;
    const txbox_waker *waker;
    atomic_bool is_stopping;
};

txbox_code txbox_consumer_register(txbox_consumer *consumer, txbox_db *db, txbox_error *err)
{
    txbox_settings settings;
    txbox_settings_resolve(&settings, consumer->options, TXBOX_SCOPE_PROCESS, NULL);
    txbox_array topics = {0};
    for (size_t i = 0; i < consumer->topic_count; i++)
        txbox_array_add_text(&topics, consumer->topics[i]);

    PGresult *rows = NULL;
    txbox_trip_begin(db);
    txbox_db_queue(db, sql_register_consumer, consumer->name, txbox_array_value(&topics),
                   settings.claim_retention_ms);
    txbox_db_queue(db, sql_prepare_consumer, consumer->name);
    txbox_trip_send(db);
    txbox_code rc = txbox_trip_finish(db, &rows, err);
    if (rc == TXBOX_OK && consumer->first_name == NULL) {
        consumer->first_name = txbox_strdup(txbox_row_text(rows, 0, 1));
        consumer->has_legacy_keys =
            txbox_row_bool(rows, 0, 2) && consumer->guards->dependencies != NULL;
        consumer->had_many_topics = txbox_row_bool(rows, 0, 3);
    }
    if (rc == TXBOX_OK)
        consumer->owner = txbox_row_int(rows, 0, 0);
    PQclear(rows);
    txbox_array_free(&topics);
    return rc;
}

static txbox_code end_overdue_backends(txbox_housekeeper *keeper, txbox_error *err)
{
    PGresult *rows = NULL;
    if (txbox_db_query(keeper->db, &rows, err, "SELECT txbox.end_overdue_backends()") != TXBOX_OK)
        return err->code;
    int64_t ended = txbox_row_int(rows, 0, 0);
    PQclear(rows);
    if (ended > 0)
        txbox_log(TXBOX_LOG_WARN, "backend.ended",
                  &(txbox_log_context){.consumer = keeper->consumer->name},
                  "ended %" PRId64 " transactions that were open past their deadline", ended);
    return TXBOX_OK;
}

static txbox_code do_chores(txbox_housekeeper *keeper, txbox_error *err)
{
    keeper->chores_due_ms = txbox_now_ms() + CHORES_MS;
    if (end_overdue_backends(keeper, err) != TXBOX_OK)
        return err->code;
    if (keeper->registered_retention_ms != keeper->settings.claim_retention_ms &&
        txbox_consumer_register(keeper->consumer, keeper->db, err) != TXBOX_OK)
        return err->code;
    keeper->registered_retention_ms = keeper->settings.claim_retention_ms;
    if (!*keeper->is_behind)
        return TXBOX_OK;
    return txbox_trip_query(keeper->db, NULL, err, sql_report_behind,
                            (int64_t)keeper->consumer->owner);
}

static txbox_code sweep_claims(txbox_housekeeper *keeper, txbox_error *err)
{
    PGresult *rows = NULL;
    if (txbox_trip_query(keeper->db, &rows, err, "SELECT txbox.sweep_claims($1)",
                         (int64_t)keeper->consumer->owner) != TXBOX_OK)
        return err->code;
    int64_t deleted = txbox_row_int(rows, 0, 0);
    PQclear(rows);
    txbox_series_add(txbox_series_of(keeper->consumer->metrics, consumer_claims_expired_total,
                                     keeper->consumer->name),
                     (double)deleted);
    keeper->sweep_due_ms = txbox_now_ms() + (deleted > 0 ? NEXT_SWEEP_MS : CHORES_MS);
    return TXBOX_OK;
}

static txbox_code take_turn(txbox_housekeeper *keeper, int64_t *wait_ms, txbox_error *err)
{
    *wait_ms = CHORES_MS;
    txbox_code rc = txbox_schema_connect(keeper->db, err);
    if (rc == TXBOX_OK && txbox_now_ms() >= keeper->chores_due_ms)
        rc = do_chores(keeper, err);
    if (rc == TXBOX_OK && !txbox_workers_is_paused(keeper->pool))
        rc = txbox_retries_poll(keeper->retries, keeper->db, wait_ms, err);
    if (rc == TXBOX_OK && txbox_now_ms() >= keeper->sweep_due_ms)
        rc = sweep_claims(keeper, err);
    int64_t sweep_wait_ms = keeper->sweep_due_ms - txbox_now_ms();
    *wait_ms = MIN(*wait_ms, sweep_wait_ms);
    return rc;
}

static void *run(void *argument)
{
    txbox_housekeeper *keeper = argument;
    while (!keeper->is_stopping) {
        txbox_settings_refresh(&keeper->settings);
        /* A turn may wait for each of several hosts, and for several statements. */
        txbox_health_beat(keeper->health, 20 * keeper->settings.database_timeout_ms + 60000);
        txbox_error err;
        int64_t wait_ms;
        if (take_turn(keeper, &wait_ms, &err) == TXBOX_OK)
            txbox_health_ok(keeper->health);
        else
            wait_ms = txbox_health_failed(keeper->health, &err);
        usleep(PAUSE_MIN_MS * 1000);
        txbox_waker_sleep_us(keeper->waker, MAX(wait_ms - PAUSE_MIN_MS, 0) * 1000);
    }
    return NULL;
}

txbox_housekeeper *txbox_housekeeper_start(txbox_consumer *consumer, txbox_db *db,
                                           txbox_workers *pool, const txbox_waker *waker,
                                           const atomic_bool *is_behind)
{
    txbox_housekeeper *keeper = txbox_alloc(1, sizeof *keeper);
    keeper->consumer = consumer;
    txbox_settings_resolve(&keeper->settings, consumer->options, TXBOX_SCOPE_PROCESS, NULL);
    keeper->db = db;
    keeper->pool = pool;
    keeper->retries = txbox_retries_new(consumer, pool);
    keeper->health = txbox_health_new(keeper->consumer->monitor, "retries");
    keeper->is_behind = is_behind;
    keeper->waker = waker;
    keeper->thread = txbox_thread_start("housekeeper", run, keeper);
    return keeper;
}

void txbox_housekeeper_stop(txbox_housekeeper *keeper)
{
    if (keeper == NULL)
        return;
    keeper->is_stopping = true;
    txbox_waker_wake(keeper->waker);
    pthread_join(keeper->thread, NULL);
    txbox_health_free(keeper->health);
    txbox_retries_free(keeper->retries);
    txbox_db_free(keeper->db);
    free(keeper);
}
