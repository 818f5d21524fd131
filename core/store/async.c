#include "core/store/async.h"

#include "core/base/memory.h"
#include "core/base/thread.h"
#include "core/store/schema.h"
#include "core/store/trip.h"

#include <stdatomic.h>

enum { IDLE_US = 1000000 };

/* The connection and the statements belong to the thread while it is WORKING, and else to the loop.
 */
typedef enum { IDLE, WORKING, DONE } phase;

typedef struct {
    txbox_async_answer *answer;
    void *subject;
    PGresult *rows;
} statement;

struct txbox_async {
    txbox_db *db;
    statement *statements;
    size_t count;
    txbox_error outcome;
    bool is_abandoned;

    _Atomic phase phase;
    atomic_bool is_stopping;
    pthread_t thread;
    txbox_waker work;
    const txbox_waker *done;
};

static void transact(txbox_async *async)
{
    txbox_trip_send(async->db);
    txbox_code step;
    PGresult *result;
    size_t next = 0;
    do {
        txbox_error err;
        step = txbox_db_receive(async->db, &result, &err);
        if (step != TXBOX_OK && async->outcome.code == TXBOX_OK)
            async->outcome = err;
        if (next < async->count)
            async->statements[next++].rows = result;
        else
            PQclear(result);
    } while (result != NULL || step == TXBOX_DATABASE);
    if (async->outcome.code != TXBOX_OK)
        txbox_db_rollback(async->db);
}

static void *run(void *argument)
{
    txbox_async *async = argument;
    while (!async->is_stopping || async->phase == WORKING) {
        if (async->phase != WORKING) {
            txbox_waker_sleep_us(&async->work, IDLE_US);
            continue;
        }
        async->outcome.code = TXBOX_OK;
        if (async->count > 0)
            transact(async);
        else if (txbox_schema_connect(async->db, &async->outcome) == TXBOX_OK)
            async->outcome.code = TXBOX_OK;
        async->phase = DONE;
        txbox_waker_wake(async->done);
    }
    return NULL;
}

txbox_async *txbox_async_new(const txbox_settings *settings, const char *purpose,
                             const txbox_waker *waker)
{
    txbox_async *async = txbox_alloc(1, sizeof *async);
    async->db = txbox_db_new(settings, purpose);
    async->done = waker;
    txbox_waker_init(&async->work);
    async->thread = txbox_thread_start("database", run, async);
    return async;
}

void txbox_async_free(txbox_async *async)
{
    if (async == NULL)
        return;
    async->is_stopping = true;
    txbox_waker_wake(&async->work);
    pthread_join(async->thread, NULL);
    txbox_async_abandon(async);
    txbox_async_finish(async, &(txbox_error){0});
    txbox_waker_destroy(&async->work);
    txbox_db_free(async->db);
    free(async->statements);
    free(async);
}

bool txbox_async_is_busy(const txbox_async *async)
{
    return async->phase != IDLE;
}

void txbox_async_commit(txbox_async *async)
{
    async->phase = WORKING;
    txbox_waker_wake(&async->work);
}

bool txbox_async_begin(txbox_async *async)
{
    async->is_abandoned = false;
    if (txbox_db_conn(async->db) == NULL) {
        txbox_async_commit(async);
        return false;
    }
    txbox_trip_begin(txbox_async_expect(async, NULL, NULL));
    return true;
}

txbox_db *txbox_async_expect(txbox_async *async, txbox_async_answer *answer, void *subject)
{
    async->statements = txbox_realloc(async->statements, async->count + 1, sizeof(statement));
    async->statements[async->count++] = (statement){answer, subject};
    return async->db;
}

void txbox_async_abandon(txbox_async *async)
{
    async->is_abandoned = true;
}

bool txbox_async_finish(txbox_async *async, txbox_error *err)
{
    if (async->phase != DONE)
        return false;
    for (size_t i = 0; i < async->count; i++) {
        const statement *ended = &async->statements[i];
        if (ended->answer != NULL && !async->is_abandoned)
            ended->answer(ended->subject, async->outcome.code == TXBOX_OK ? ended->rows : NULL);
        PQclear(ended->rows);
    }
    async->count = 0;
    async->phase = IDLE;
    *err = async->is_abandoned ? (txbox_error){TXBOX_OK} : async->outcome;
    return true;
}
