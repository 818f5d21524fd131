/* C11's threads on top of POSIX's, for builds with ThreadSanitizer.
 *
 * librdkafka uses <threads.h>, which glibc implements out of the sanitizer's sight: it would crash
 * in a thread that it never saw begin, and miss every lock. In glibc, both have the same types. */
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <threads.h>

/* glibc's own names for the parameters are reserved.
 * NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, performance-no-int-to-ptr) */

static int outcome(int code)
{
    return code == 0 ? thrd_success : code == ETIMEDOUT ? thrd_timedout : thrd_error;
}

typedef struct {
    thrd_start_t run;
    void *argument;
} task;

static void *run_task(void *allocated)
{
    task copy = *(task *)allocated;
    free(allocated);
    return (void *)(intptr_t)copy.run(copy.argument);
}

int thrd_create(thrd_t *thread, thrd_start_t run, void *argument)
{
    task *allocated = malloc(sizeof *allocated);
    if (allocated == NULL)
        return thrd_nomem;
    *allocated = (task){run, argument};
    int code = pthread_create(thread, NULL, run_task, allocated);
    if (code != 0)
        free(allocated);
    return outcome(code);
}

int thrd_join(thrd_t thread, int *result)
{
    void *returned = NULL;
    int code = pthread_join(thread, &returned);
    if (result != NULL)
        *result = (int)(intptr_t)returned;
    return outcome(code);
}

int thrd_detach(thrd_t thread)
{
    return outcome(pthread_detach(thread));
}

void call_once(once_flag *flag, void (*run)(void))
{
    pthread_once((pthread_once_t *)flag, run);
}

int mtx_init(mtx_t *mutex, int kind)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    if (kind & mtx_recursive)
        pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    return outcome(pthread_mutex_init((pthread_mutex_t *)mutex, &attributes));
}

int mtx_lock(mtx_t *mutex)
{
    return outcome(pthread_mutex_lock((pthread_mutex_t *)mutex));
}

int mtx_unlock(mtx_t *mutex)
{
    return outcome(pthread_mutex_unlock((pthread_mutex_t *)mutex));
}

void mtx_destroy(mtx_t *mutex)
{
    pthread_mutex_destroy((pthread_mutex_t *)mutex);
}

int cnd_wait(cnd_t *condition, mtx_t *mutex)
{
    return outcome(pthread_cond_wait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex));
}

int cnd_timedwait(cnd_t *condition, mtx_t *mutex, const struct timespec *until)
{
    return outcome(
        pthread_cond_timedwait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex, until));
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name, performance-no-int-to-ptr) */
