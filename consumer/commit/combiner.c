#include "consumer/commit/combiner.h"

#include "core/base/memory.h"

#include <utlist.h>

/* Unless one submission alone has more. */
enum { COMBINED_JOBS_MAX = 256 };

void txbox_combiner_init(txbox_combiner *combiner)
{
    *combiner = (txbox_combiner){0};
    pthread_mutex_init(&combiner->lock, NULL);
}

void txbox_combiner_destroy(txbox_combiner *combiner)
{
    pthread_mutex_destroy(&combiner->lock);
}

/* False if another thread has served it meanwhile. */
static bool await_turn(txbox_combiner *combiner, txbox_submission *own, size_t servers_max)
{
    pthread_mutex_lock(&combiner->lock);
    bool has_room = combiner->servers < servers_max;
    if (has_room)
        combiner->servers++;
    else
        DL_APPEND(combiner->waiting, own);
    pthread_mutex_unlock(&combiner->lock);
    while (!has_room && sem_wait(&own->woken) != 0)
        continue;
    return !own->is_served;
}

static void pass_turn(txbox_combiner *combiner)
{
    pthread_mutex_lock(&combiner->lock);
    txbox_submission *next = combiner->waiting;
    if (next != NULL)
        DL_DELETE(combiner->waiting, next);
    else
        combiner->servers--;
    pthread_mutex_unlock(&combiner->lock);
    if (next != NULL)
        sem_post(&next->woken);
}

static void serve_waiting(txbox_combiner *combiner, txbox_submission *own, txbox_serve_fn serve,
                          void *user)
{
    txbox_submission *list = NULL, *each, *next;
    DL_APPEND(list, own);
    size_t count = own->count;
    pthread_mutex_lock(&combiner->lock);
    while ((each = combiner->waiting) != NULL && count + each->count <= COMBINED_JOBS_MAX) {
        DL_DELETE(combiner->waiting, each);
        DL_APPEND(list, each);
        count += each->count;
    }
    pthread_mutex_unlock(&combiner->lock);

    txbox_job **jobs = txbox_alloc(count, sizeof *jobs), **end = jobs;
    DL_FOREACH (list, each)
        end = mempcpy(end, each->jobs, each->count * sizeof *jobs);
    own->code = serve(user, list, jobs, count, own->err);
    free(jobs);

    pass_turn(combiner);
    DL_FOREACH_SAFE (own->next, each, next) {
        each->code = own->code;
        if (own->code != TXBOX_OK)
            *each->err = *own->err;
        each->is_served = true;
        sem_post(&each->woken);
    }
}

txbox_code txbox_combiner_submit(txbox_combiner *combiner, txbox_submission *submission,
                                 size_t servers_max, txbox_serve_fn serve, void *user)
{
    sem_init(&submission->woken, 0, 0);
    if (await_turn(combiner, submission, servers_max))
        serve_waiting(combiner, submission, serve, user);
    sem_destroy(&submission->woken);
    return submission->code;
}
