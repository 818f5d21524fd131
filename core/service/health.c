#include "core/service/health.h"

#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/base/memory.h"
#include "core/base/text.h"
#include "core/resilience/backoff.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <utlist.h>

enum { FIRST_WAIT_MS = 50, LONGEST_WAIT_MS = 2000, REMINDER_MS = 60000 };

struct txbox_monitor {
    txbox_metrics *metrics; /* NULL for the process's */
    pthread_mutex_t lock;
    txbox_health *loops;
};

struct txbox_health {
    txbox_monitor *monitor;
    char name[160];
    txbox_series *up;
    _Atomic int64_t beat_due_ms;
    atomic_bool is_draining;

    /* Written by the loop's thread under the monitor's lock, so that thread reads them without it.
     */
    bool has_worked;
    int64_t failures;
    txbox_error trouble;

    int64_t failing_since_ms;
    int64_t logged_at_ms;
    txbox_health *prev, *next;
};

txbox_monitor *txbox_monitor_new(void)
{
    txbox_monitor *monitor = txbox_alloc(1, sizeof *monitor);
    monitor->metrics = txbox_metrics_new();
    pthread_mutex_init(&monitor->lock, NULL);
    return monitor;
}

void txbox_monitor_free(txbox_monitor *monitor)
{
    if (monitor == NULL)
        return;
    txbox_metrics_free(monitor->metrics);
    pthread_mutex_destroy(&monitor->lock);
    free(monitor);
}

txbox_metrics *txbox_monitor_metrics(const txbox_monitor *monitor)
{
    return monitor->metrics != NULL ? monitor->metrics : txbox_process_metrics();
}

txbox_monitor *txbox_process_monitor(void)
{
    static txbox_monitor monitor = {.lock = PTHREAD_MUTEX_INITIALIZER};
    return &monitor;
}

txbox_health *txbox_health_new(txbox_monitor *monitor, const char *format, ...)
{
    txbox_health *health = txbox_alloc(1, sizeof *health);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(health->name, sizeof health->name, format, arguments);
    va_end(arguments);
    health->monitor = monitor;
    health->up = txbox_series_of(txbox_monitor_metrics(monitor), loop_up, health->name);

    pthread_mutex_lock(&monitor->lock);
    DL_APPEND(monitor->loops, health);
    pthread_mutex_unlock(&monitor->lock);
    return health;
}

void txbox_health_free(txbox_health *health)
{
    if (health == NULL)
        return;
    pthread_mutex_lock(&health->monitor->lock);
    DL_DELETE(health->monitor->loops, health);
    pthread_mutex_unlock(&health->monitor->lock);
    txbox_series_hide(health->up);
    free(health);
}

void txbox_health_beat(txbox_health *health, int64_t within_ms)
{
    health->beat_due_ms = txbox_now_ms() + within_ms;
}

static int64_t outage_seconds(const txbox_health *health)
{
    return (txbox_now_ms() - health->failing_since_ms) / 1000;
}

void txbox_health_ok(txbox_health *health)
{
    if (health->has_worked && health->failures == 0)
        return;
    if (health->failures > 0)
        txbox_log(TXBOX_LOG_INFO, "outage.over", NULL, "%s works again after %" PRId64 " s",
                  health->name, outage_seconds(health));
    pthread_mutex_lock(&health->monitor->lock);
    health->has_worked = true;
    health->failures = 0;
    pthread_mutex_unlock(&health->monitor->lock);
    txbox_series_set(health->up, 1);
}

int64_t txbox_health_failed(txbox_health *health, const txbox_error *err)
{
    int64_t now_ms = txbox_now_ms();
    if (health->failures == 0) {
        health->failing_since_ms = health->logged_at_ms = now_ms;
        txbox_log(TXBOX_LOG_WARN, "outage.began", NULL, "%s waits: %s", health->name, err->text);
    } else if (now_ms - health->logged_at_ms >= REMINDER_MS) {
        health->logged_at_ms = now_ms;
        txbox_log(TXBOX_LOG_WARN, "outage.lasts", NULL, "%s has waited %" PRId64 " s: %s",
                  health->name, outage_seconds(health), err->text);
    }
    pthread_mutex_lock(&health->monitor->lock);
    health->failures++;
    health->trouble = *err;
    pthread_mutex_unlock(&health->monitor->lock);
    txbox_series_set(health->up, 0);
    return txbox_backoff_ms(FIRST_WAIT_MS, LONGEST_WAIT_MS, health->failures, txbox_random());
}

void txbox_health_set_draining(txbox_health *health)
{
    health->is_draining = true;
}

static const char *objection(const txbox_health *health, txbox_probe probe)
{
    int64_t beat_due_ms = health->beat_due_ms;
    bool is_wedged = beat_due_ms != 0 && txbox_now_ms() > beat_due_ms;
    if (probe != TXBOX_PROBE_STARTED && is_wedged)
        return "wedged";
    if (probe == TXBOX_PROBE_LIVE || (probe == TXBOX_PROBE_STARTED && health->has_worked))
        return NULL;
    if (health->is_draining)
        return "draining";
    if (health->failures > 0)
        return health->trouble.text;
    return health->has_worked ? NULL : "starting";
}

bool txbox_monitor_probe(txbox_monitor *monitor, txbox_probe probe, txbox_buffer *reasons)
{
    bool passes = true;
    const txbox_health *health;
    pthread_mutex_lock(&monitor->lock);
    DL_FOREACH (monitor->loops, health) {
        const char *reason = objection(health, probe);
        if (reason == NULL)
            continue;
        passes = false;
        txbox_text_escape(reasons, txbox_bytes_of(health->name), SIZE_MAX);
        txbox_buffer_printf(reasons, ": ");
        txbox_text_escape(reasons, txbox_bytes_of(reason), SIZE_MAX);
        txbox_buffer_printf(reasons, "\n");
    }
    pthread_mutex_unlock(&monitor->lock);
    return passes;
}
