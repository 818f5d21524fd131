/* Threads that publish at a steady rate, over keys that overlap, whatever becomes of the database.
 * They keep no record: the ledger commits with their messages. */
#include "drill.h"

#include <pthread.h>
#include <stdatomic.h>

enum { WRITERS = 4, KEYS_AT_ONCE = 50, PER_KEY = 4, BATCH = KEYS_AT_ONCE * PER_KEY };
enum { ROLLBACK_ONE_IN = 20, LOCKS_LATE_ONE_IN = 3, LINGER_MAX_MS = 40, IDLE_MS = 10 };
enum { CATCH_UP_MS = 5000, FULL_SPEED_MS = 8000, TRICKLE_FACTOR = 10 };

typedef struct {
    struct writers *all;
    pthread_t thread;
    unsigned short dice[3];
} writer;

typedef struct writers {
    const char *url, *topic;
    int64_t gap_ms; /* between one writer's transactions */
    _Atomic int64_t recovered_ms;
    atomic_bool is_paused, is_ending;
    atomic_int busy;
    writer each[WRITERS];
} writers;

static void write_once(writer *self, PGconn *conn)
{
    /* Lingering makes transactions commit in another order than they published in. */
    long first_key = nrand48(self->dice) % (BUSY_KEYS - KEYS_AT_ONCE + 1);
    long linger_ms = nrand48(self->dice) % LINGER_MAX_MS;
    bool rolls_back = nrand48(self->dice) % ROLLBACK_ONE_IN == 0;
    bool locks_late = nrand48(self->dice) % LOCKS_LATE_ONE_IN == 0;
    char statement[256];
    snprintf(statement, sizeof statement,
             "BEGIN; SELECT %s('%s', %ld, %d, %d); SELECT pg_sleep(%ld / 1000.0); %s",
             locks_late ? "write_late" : "write", self->all->topic, first_key, KEYS_AT_ONCE,
             PER_KEY, linger_ms, rolls_back ? "ROLLBACK" : "COMMIT");
    PQclear(PQexec(conn, statement));
    if (PQtransactionStatus(conn) != PQTRANS_IDLE)
        PQreset(conn);
}

static void ignore_notice(void *unused, const char *notice)
{
    (void)unused;
    (void)notice;
}

static void *run_writer(void *argument)
{
    writer *self = argument;
    writers *all = self->all;
    PGconn *conn = PQconnectdb(all->url);
    PQsetNoticeProcessor(conn, ignore_notice, NULL);
    for (int64_t due_ms = now_ms(); !all->is_ending;) {
        int64_t now = now_ms();
        all->busy++;
        bool writes = !all->is_paused && due_ms <= now;
        if (writes)
            write_once(self, conn);
        all->busy--;
        if (!writes)
            sleep_ms(IDLE_MS);
        else if (now > all->recovered_ms + FULL_SPEED_MS)
            due_ms = now + all->gap_ms * TRICKLE_FACTOR;
        else
            due_ms = (due_ms > now - CATCH_UP_MS ? due_ms : now - CATCH_UP_MS) + all->gap_ms;
    }
    PQfinish(conn);
    return NULL;
}

static void end_writers(void *state)
{
    writers *all = state;
    all->is_ending = true;
    for (int i = 0; i < WRITERS; i++)
        pthread_join(all->each[i].thread, NULL);
}

writers *writers_start(const char *url, const char *topic, int rate, unsigned seed)
{
    writers *all = test_memory(sizeof *all);
    all->url = url;
    all->topic = topic;
    all->gap_ms = 1000 * WRITERS * BATCH / rate;
    all->recovered_ms = now_ms();
    for (int i = 0; i < WRITERS; i++) {
        writer *one = &all->each[i];
        *one = (writer){.all = all, .dice = {(unsigned short)i, seed & 0xffff, seed >> 16}};
        assert_int_equal(pthread_create(&one->thread, NULL, run_writer, one), 0);
    }
    defer(end_writers, all);
    return all;
}

void writers_pause(writers *w)
{
    w->is_paused = true;
    wait_until(w->busy == 0);
}

void writers_resume(writers *w)
{
    writers_note_recovery(w);
    w->is_paused = false;
}

void writers_note_recovery(writers *w)
{
    w->recovered_ms = now_ms();
}
