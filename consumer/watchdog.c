#include "consumer/watchdog.h"

#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/base/memory.h"
#include "core/base/thread.h"

#include <poll.h>
#include <signal.h>
#include <unistd.h>
#include <utlist.h>

enum {
    TICK_MS = 250,
    /* Time that the whole process was frozen for must not count, so lateness is also counted in
     * the watchdog's own ticks. */
    HUNG_TICKS = 4,
    LAST_WORDS_MS = 3000,
    SIGNAL_STACK_BYTES = 64 * 1024,
};

static const struct {
    int number;
    const char *name;
} faults[] = {{SIGSEGV, "SIGSEGV"}, {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},
              {SIGFPE, "SIGFPE"},   {SIGILL, "SIGILL"},   {SIGTRAP, "SIGTRAP"}};

static struct sigaction earlier_actions[TXBOX_LENGTH(faults)];

struct txbox_watch {
    txbox_watchdog *watchdog;
    _Atomic int64_t hung_at_ms; /* 0 outside a handler */
    _Atomic int64_t id_hash;
    _Atomic(const char *) handler; /* NULL in `identify` */
    _Atomic(const char *) fault;   /* until it is recorded */
    void *signal_stack;
    txbox_watch *outer;

    int64_t seen_hung_at_ms; /* the watchdog's own */
    int64_t ticks_left;
    txbox_watch *prev, *next;
};

struct txbox_watchdog {
    const char *consumer;
    txbox_suspects *suspects;
    txbox_db *db;
    pthread_t thread;
    txbox_waker waker;
    atomic_bool is_stopping;
    pthread_mutex_t lock;
    txbox_watch *watches;
};

static _Thread_local txbox_watch *own_watch __attribute__((tls_model("initial-exec")));

static void record(txbox_watchdog *watchdog, const txbox_watch *watch, const char *cause)
{
    txbox_error err;
    if (txbox_db_connect(watchdog->db, &err) == TXBOX_OK)
        txbox_suspects_accuse(watchdog->suspects, watchdog->db, watch->id_hash, cause, &err);
}

static bool is_hung(txbox_watch *watch)
{
    int64_t hung_at_ms = watch->hung_at_ms, now_ms = txbox_now_ms();
    if (hung_at_ms != watch->seen_hung_at_ms) {
        watch->seen_hung_at_ms = hung_at_ms;
        watch->ticks_left = MAX((hung_at_ms - now_ms) / TICK_MS, HUNG_TICKS);
    }
    return hung_at_ms != 0 && --watch->ticks_left < 0 && now_ms >= hung_at_ms;
}

static void inspect(txbox_watchdog *watchdog, txbox_watch *watch)
{
    txbox_log_context context = {.consumer = watchdog->consumer};
    const char *handler = watch->handler;
    const char *kind = handler != NULL ? "handler" : "callback";
    const char *name = handler != NULL ? handler : "identify";
    if (watch->fault != NULL) {
        record(watchdog, watch, watch->fault);
        txbox_log(TXBOX_LOG_ERROR, "handler.crashed", &context, "%s %s got %s", kind, name,
                  watch->fault);
        watch->fault = NULL;
    } else if (is_hung(watch)) {
        record(watchdog, watch, TXBOX_CAUSE_HUNG);
        txbox_log(TXBOX_LOG_ERROR, "handler.hung", &context,
                  "%s %s is past attempt.timeout and attempt.grace, so the process ends", kind,
                  name);
        _exit(EXIT_FAILURE);
    }
}

static void *run(void *argument)
{
    txbox_watchdog *watchdog = argument;
    while (!watchdog->is_stopping) {
        txbox_waker_sleep_us(&watchdog->waker, TICK_MS * 1000);
        pthread_mutex_lock(&watchdog->lock);
        for (txbox_watch *watch = watchdog->watches; watch != NULL; watch = watch->next)
            inspect(watchdog, watch);
        pthread_mutex_unlock(&watchdog->lock);
    }
    return NULL;
}

txbox_watchdog *txbox_watchdog_start(const txbox_settings *settings, const char *consumer,
                                     txbox_suspects *suspects)
{
    txbox_watchdog *watchdog = txbox_alloc(1, sizeof *watchdog);
    watchdog->consumer = consumer;
    watchdog->suspects = suspects;
    watchdog->db = txbox_db_new(settings, "txbox watchdog");
    txbox_waker_init(&watchdog->waker);
    pthread_mutex_init(&watchdog->lock, NULL);
    watchdog->thread = txbox_thread_start("watchdog", run, watchdog);
    return watchdog;
}

void txbox_watchdog_stop(txbox_watchdog *watchdog)
{
    if (watchdog == NULL)
        return;
    watchdog->is_stopping = true;
    txbox_waker_wake(&watchdog->waker);
    pthread_join(watchdog->thread, NULL);
    pthread_mutex_destroy(&watchdog->lock);
    txbox_waker_destroy(&watchdog->waker);
    txbox_db_free(watchdog->db);
    free(watchdog);
}

/* The faulting thread may hold a lock that the watchdog needs, such as malloc's. Then the wait
 * runs out, and the marks find the message without the signal's name. */
static void on_fault(int number, siginfo_t *info, void *context)
{
    (void)context;
    size_t i = 0;
    while (faults[i].number != number)
        i++;
    bool was_sent = info->si_code <= 0;
    txbox_watch *watch = own_watch;
    if (watch != NULL && watch->hung_at_ms != 0 && (!was_sent || info->si_pid == getpid())) {
        watch->fault = faults[i].name;
        txbox_waker_wake(&watch->watchdog->waker);
        for (int waited_ms = 0; watch->fault != NULL && waited_ms < LAST_WORDS_MS; waited_ms += 5)
            poll(NULL, 0, 5);
    }
    /* A real fault happens again on return, at the same instruction. */
    sigaction(number, &earlier_actions[i], NULL);
    if (was_sent || number == SIGTRAP)
        raise(number);
}

void txbox_watchdog_catch_faults(void)
{
    static atomic_flag is_done = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&is_done))
        return;
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (size_t i = 0; i < TXBOX_LENGTH(faults); i++)
        sigaction(faults[i].number, &action, &earlier_actions[i]);
}

txbox_watch *txbox_watch_new(txbox_watchdog *watchdog)
{
    txbox_watch *watch = txbox_alloc(1, sizeof *watch);
    watch->outer = own_watch;
    own_watch = watch;
    watch->watchdog = watchdog;

    stack_t stack; /* for a handler that overflows its own */
    if (sigaltstack(NULL, &stack) == 0 && (stack.ss_flags & SS_DISABLE)) {
        watch->signal_stack = txbox_alloc(1, SIGNAL_STACK_BYTES);
        sigaltstack(&(stack_t){.ss_sp = watch->signal_stack, .ss_size = SIGNAL_STACK_BYTES}, NULL);
    }
    pthread_mutex_lock(&watchdog->lock);
    DL_APPEND(watchdog->watches, watch);
    pthread_mutex_unlock(&watchdog->lock);
    return watch;
}

void txbox_watch_free(txbox_watch *watch)
{
    pthread_mutex_lock(&watch->watchdog->lock);
    DL_DELETE(watch->watchdog->watches, watch);
    pthread_mutex_unlock(&watch->watchdog->lock);
    own_watch = watch->outer;
    if (watch->signal_stack != NULL)
        sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    free(watch->signal_stack);
    free(watch);
}

void txbox_watch_begin(txbox_watch *watch, const txbox_job *job, int64_t hung_at_ms)
{
    if (watch == NULL)
        return;
    watch->id_hash = job->id_hash;
    watch->handler = job->handler->name;
    watch->hung_at_ms = hung_at_ms;
}

void txbox_watch_begin_identify(txbox_watch *watch, int64_t fingerprint, int64_t hung_at_ms)
{
    watch->id_hash = fingerprint;
    watch->handler = NULL;
    watch->hung_at_ms = hung_at_ms;
}

void txbox_watch_end(txbox_watch *watch)
{
    if (watch != NULL)
        watch->hung_at_ms = 0;
}
