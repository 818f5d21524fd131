#include "admin/ui/samples.h"

#include "admin/ui/samples.sql.h"
#include "core/base/clock.h"
#include "core/base/memory.h"
#include "core/base/thread.h"
#include "core/base/waker.h"
#include "core/service/health.h"
#include "core/store/db_json.h"
#include "core/store/schema.h"

enum { INTERVAL_US = 2000000, SAMPLES_MAX = 450, IDLE_PER_BUSY = 20 };

struct txbox_samples {
    txbox_db *db;
    pthread_t thread;
    txbox_waker stop;
    pthread_mutex_t lock;
    json_t *list;
};

static txbox_code take_sample(txbox_samples *samples, txbox_error *err)
{
    json_t *sample = NULL;
    if (txbox_schema_connect(samples->db, err) != TXBOX_OK ||
        txbox_db_query_json(samples->db, &sample, err, sql_sample) != TXBOX_OK)
        return err->code;
    pthread_mutex_lock(&samples->lock);
    if (json_array_size(samples->list) == SAMPLES_MAX)
        json_array_remove(samples->list, 0);
    json_array_append_new(samples->list, sample);
    pthread_mutex_unlock(&samples->lock);
    return TXBOX_OK;
}

static void *run(void *argument)
{
    txbox_samples *samples = argument;
    txbox_health *health = txbox_health_new(txbox_process_monitor(), "the dashboard");
    for (int64_t wait_us = 0; !txbox_waker_sleep_us(&samples->stop, wait_us);) {
        int64_t start_us = txbox_now_us();
        txbox_error err;
        if (take_sample(samples, &err) == TXBOX_OK) {
            txbox_health_ok(health);
            wait_us = MAX(INTERVAL_US, (txbox_now_us() - start_us) * IDLE_PER_BUSY);
        } else {
            wait_us = txbox_health_failed(health, &err) * 1000;
        }
    }
    txbox_health_free(health);
    return NULL;
}

txbox_samples *txbox_samples_start(const txbox_settings *settings)
{
    txbox_samples *samples = txbox_alloc(1, sizeof *samples);
    samples->db = txbox_db_new(settings, "txbox ui");
    samples->list = json_array();
    pthread_mutex_init(&samples->lock, NULL);
    txbox_waker_init(&samples->stop);
    samples->thread = txbox_thread_start("samples", run, samples);
    return samples;
}

void txbox_samples_stop(txbox_samples *samples)
{
    if (samples == NULL)
        return;
    txbox_waker_wake(&samples->stop);
    pthread_join(samples->thread, NULL);
    txbox_waker_destroy(&samples->stop);
    pthread_mutex_destroy(&samples->lock);
    json_decref(samples->list);
    txbox_db_free(samples->db);
    free(samples);
}

json_t *txbox_samples_json(txbox_samples *samples)
{
    pthread_mutex_lock(&samples->lock);
    json_t *copy = json_deep_copy(samples->list);
    pthread_mutex_unlock(&samples->lock);
    return copy;
}
