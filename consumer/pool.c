#include "consumer/pool.h"

#include "consumer/retries.h"
#include "core/base/clock.h"
#include "core/base/memory.h"
#include "core/base/thread.h"
#include "core/resilience/backoff.h"

#include <errno.h>
#include <time.h>

enum {
    IDLE_CONNECTION_MS = 60000,
    FIRST_BACKOFF_MS = 20,
    LONGEST_BACKOFF_MS = 2000,
    PARKED_JOBS_MAX = 1024,
    PARKED_BYTES_MAX = 16 * 1024 * 1024,
};

struct txbox_workers {
    txbox_consumer *consumer;
    txbox_suspects *suspects;
    txbox_watchdog *watchdog;
    const txbox_waker *parking_changed;

    pthread_mutex_t lock;
    pthread_cond_t work_waits, pause_begins;
    txbox_schedule *schedule;
    txbox_job *finished;
    pthread_t *threads;
    size_t thread_count, idle_count;
    atomic_size_t running_count;
    atomic_bool is_paused;
    bool is_stopping;
    int64_t failures; /* in a row, by any workers */
    txbox_error trouble;
};

static void *work(void *argument);

txbox_workers *txbox_workers_new(txbox_consumer *consumer, txbox_suspects *suspects,
                                 txbox_watchdog *watchdog, const txbox_waker *parking_changed)
{
    txbox_workers *pool = txbox_alloc(1, sizeof *pool);
    pool->consumer = consumer;
    pool->suspects = suspects;
    pool->watchdog = watchdog;
    pool->parking_changed = parking_changed;
    pool->schedule = txbox_schedule_new(consumer);
    pool->is_paused = true;
    pthread_mutex_init(&pool->lock, NULL);

    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&pool->work_waits, &monotonic);
    pthread_cond_init(&pool->pause_begins, &monotonic);
    pthread_condattr_destroy(&monotonic);
    return pool;
}

void txbox_workers_free(txbox_workers *pool)
{
    if (pool == NULL)
        return;
    txbox_workers_set_paused(pool, true);
    pthread_mutex_lock(&pool->lock);
    pool->is_stopping = true;
    pthread_cond_broadcast(&pool->work_waits);
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);

    pthread_cond_destroy(&pool->pause_begins);
    pthread_cond_destroy(&pool->work_waits);
    pthread_mutex_destroy(&pool->lock);
    txbox_jobs_free(pool->finished);
    txbox_schedule_free(pool->schedule);
    free(pool->threads);
    free(pool);
}

txbox_schedule *txbox_workers_lock(txbox_workers *pool)
{
    pthread_mutex_lock(&pool->lock);
    return pool->schedule;
}

/* One worker is set going, and does the same for the next. */
void txbox_workers_unlock(txbox_workers *pool)
{
    bool has_work = !pool->is_paused && txbox_schedule_has_work(pool->schedule, txbox_now_ms());
    if (has_work && pool->running_count == pool->thread_count) {
        pool->threads = txbox_realloc(pool->threads, pool->thread_count + 1, sizeof(pthread_t));
        pool->threads[pool->thread_count++] = txbox_thread_start("worker", work, pool);
    }
    bool wakes = has_work && pool->idle_count > 0;
    pthread_mutex_unlock(&pool->lock);
    if (wakes)
        pthread_cond_signal(&pool->work_waits);
}

/* False if the time ran out. */
static bool wait_on(txbox_workers *pool, pthread_cond_t *condition, int64_t wait_ms)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    int64_t ns = until.tv_nsec + wait_ms * 1000000;
    until = (struct timespec){until.tv_sec + ns / 1000000000, ns % 1000000000};
    return pthread_cond_timedwait(condition, &pool->lock, &until) != ETIMEDOUT;
}

/* With the lock held. False when it is time to stop. */
static bool await_batch(txbox_workers *pool, txbox_session *session, txbox_batch *batch)
{
    while (pool->is_paused || !txbox_schedule_take(pool->schedule, batch, txbox_now_ms())) {
        if (pool->is_stopping)
            return false;
        pool->idle_count++;
        if (!wait_on(pool, &pool->work_waits, IDLE_CONNECTION_MS))
            txbox_session_disconnect(session);
        pool->idle_count--;
    }
    pool->running_count++;
    return true;
}

/* With the lock held. The worker keeps its batch meanwhile, or a new thread would start for it. */
static void back_off(txbox_workers *pool, const txbox_error *err)
{
    pool->trouble = *err;
    pool->failures++;
    if (!pool->is_paused)
        wait_on(
            pool, &pool->pause_begins,
            txbox_backoff_ms(FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS, pool->failures, txbox_random()));
}

static bool touches_parking(const txbox_batch *batch)
{
    for (size_t i = 0; i < batch->settled; i++) {
        const txbox_job *job = batch->jobs[i];
        if (job->number != 0 || job->spills || job->fate == TXBOX_FATE_SET_BACK)
            return true;
    }
    return false;
}

/* Entered and left with the lock held. */
static void run_batch(txbox_workers *pool, txbox_session *session, txbox_batch *batch)
{
    txbox_workers_unlock(pool);
    txbox_error err;
    txbox_job *sequel = NULL;
    txbox_code rc = txbox_batch_run(batch, session, &err);
    bool wakes_retries = touches_parking(batch);
    if (rc == TXBOX_OK && wakes_retries)
        rc = txbox_retries_load_sequel(session, batch, txbox_workers_parked_room(pool, batch->lane),
                                       &sequel, &err);

    pthread_mutex_lock(&pool->lock);
    if (rc != TXBOX_OK)
        back_off(pool, &err);
    else
        pool->failures = 0;
    bool wakes_intake = pool->finished == NULL;
    txbox_schedule_finish(pool->schedule, batch, sequel, &pool->finished, txbox_now_ms());
    pool->running_count--;
    if (wakes_intake)
        txbox_waker_wake(&pool->consumer->waker);
    if (wakes_retries)
        txbox_waker_wake(pool->parking_changed);
}

static void *work(void *argument)
{
    txbox_workers *pool = argument;
    txbox_session *session = txbox_session_new(pool->consumer);
    session->marks = txbox_marks_new(pool->suspects);
    session->watch = txbox_watch_new(pool->watchdog);
    txbox_job **jobs = txbox_alloc(TXBOX_BATCH_MAX, sizeof *jobs);
    txbox_batch batch = {jobs};

    pthread_mutex_lock(&pool->lock);
    while (await_batch(pool, session, &batch))
        run_batch(pool, session, &batch);
    pthread_mutex_unlock(&pool->lock);

    free(jobs);
    txbox_watch_free(session->watch);
    txbox_session_free(session);
    return NULL;
}

void txbox_workers_set_paused(txbox_workers *pool, bool is_paused)
{
    txbox_workers_lock(pool);
    pool->is_paused = is_paused;
    if (is_paused)
        pthread_cond_broadcast(&pool->pause_begins);
    txbox_workers_unlock(pool);
}

bool txbox_workers_is_paused(const txbox_workers *pool)
{
    return pool->is_paused;
}

bool txbox_workers_is_idle(const txbox_workers *pool)
{
    return pool->running_count == 0;
}

txbox_job *txbox_workers_collect(txbox_workers *pool)
{
    pthread_mutex_lock(&pool->lock);
    txbox_job *finished = pool->finished;
    pool->finished = NULL;
    pthread_mutex_unlock(&pool->lock);
    return finished;
}

bool txbox_workers_is_well(txbox_workers *pool, txbox_error *err)
{
    pthread_mutex_lock(&pool->lock);
    bool is_well = pool->failures == 0 || pool->running_count == 0;
    *err = pool->trouble;
    pthread_mutex_unlock(&pool->lock);
    return is_well;
}

size_t txbox_workers_parked_room(txbox_workers *pool, size_t lane)
{
    pthread_mutex_lock(&pool->lock);
    txbox_load load = txbox_schedule_parked_load(pool->schedule, lane);
    pthread_mutex_unlock(&pool->lock);
    bool is_full = load.jobs >= PARKED_JOBS_MAX || load.bytes >= PARKED_BYTES_MAX;
    return is_full ? 0 : PARKED_JOBS_MAX - load.jobs;
}
