#include "consumer/schedule.h"

#include "consumer/lane.h"
#include "consumer/ruling.h"
#include "core/base/memory.h"

#include <uthash.h>
#include <utlist.h>

enum {
    BATCH_BYTES_MAX = 4 * 1024 * 1024,
    /* An unacked message holds its partition's offset, and a queue that is being handed over. */
    REST_MAX_MS = 2000,
};

typedef struct lane lane;

typedef struct txbox_line {
    int64_t name; /* its key's hash; without a key, something negative */
    txbox_job *parked, *fresh;
    size_t parked_count; /* running ones too */
    bool is_busy;
    bool spills;
    int64_t retry_due_ms; /* while it rests; else 0 */
    lane *waits_in;
    struct txbox_line *prev, *next;
    UT_hash_handle hh;
} line;

struct lane {
    txbox_lane_pace pace;
    line *ready;
    txbox_load parked;
};

struct txbox_schedule {
    const txbox_consumer *consumer;
    lane *lanes;
    size_t lane_count;
    size_t next_lane;
    lane resting; /* no worker takes from it */
    line *lines;
    txbox_load fresh;
    int64_t epoch;
    int64_t last_nameless;
};

txbox_schedule *txbox_schedule_new(const txbox_consumer *consumer)
{
    txbox_schedule *schedule = txbox_alloc(1, sizeof *schedule);
    schedule->consumer = consumer;
    schedule->lane_count = consumer->handler_count + 1;
    schedule->lanes = txbox_alloc(schedule->lane_count, sizeof(lane));
    schedule->last_nameless = INT64_MIN;
    return schedule;
}

void txbox_schedule_free(txbox_schedule *schedule)
{
    if (schedule == NULL)
        return;
    line *l = schedule->lines;
    HASH_CLEAR(hh, schedule->lines);
    for (line *next; l != NULL; l = next) {
        next = l->hh.next;
        txbox_jobs_free(l->parked);
        txbox_jobs_free(l->fresh);
        free(l);
    }
    free(schedule->lanes);
    free(schedule);
}

void txbox_schedule_limit(txbox_schedule *schedule, size_t index, size_t workers, size_t group_max)
{
    schedule->lanes[index].pace.workers = workers;
    schedule->lanes[index].pace.group_max = MIN(group_max, TXBOX_BATCH_MAX);
}

static line *find_line(const txbox_schedule *schedule, int64_t name)
{
    line *found = NULL;
    HASH_FIND(hh, schedule->lines, &name, sizeof name, found);
    return found;
}

static line *line_for(txbox_schedule *schedule, const txbox_job *job)
{
    int64_t name = job->key_hash != 0 ? job->key_hash
                   : job->number != 0 ? -job->number
                                      : ++schedule->last_nameless;
    line *l = find_line(schedule, name);
    if (l == NULL) {
        l = txbox_alloc(1, sizeof *l);
        l->name = name;
        HASH_ADD(hh, schedule->lines, name, sizeof l->name, l);
    }
    return l;
}

static lane *lane_of(const txbox_schedule *schedule, const txbox_job *job)
{
    return &schedule->lanes[txbox_job_lane(schedule->consumer, job)];
}

static txbox_load *load_of(txbox_schedule *schedule, const txbox_job *job)
{
    return job->number != 0 ? &lane_of(schedule, job)->parked : &schedule->fresh;
}

static txbox_job **list_of(line *l, const txbox_job *job)
{
    return job->number != 0 ? &l->parked : &l->fresh;
}

static void admit(txbox_schedule *schedule, line *l, txbox_job *job)
{
    job->line = l;
    DL_APPEND(*list_of(l, job), job);
    l->parked_count += job->number != 0;
    load_of(schedule, job)->jobs++;
    load_of(schedule, job)->bytes += txbox_message_size(job->message);
}

static void dismiss(txbox_schedule *schedule, const txbox_job *job)
{
    job->line->parked_count -= job->number != 0;
    load_of(schedule, job)->jobs--;
    load_of(schedule, job)->bytes -= txbox_message_size(job->message);
}

static void move_line(line *l, lane *to)
{
    if (l->waits_in == to)
        return;
    if (l->waits_in != NULL)
        DL_DELETE(l->waits_in->ready, l);
    if (to != NULL)
        DL_APPEND(to->ready, l);
    l->waits_in = to;
}

/* Puts a line where it now belongs, which for an empty one is nowhere. */
static void place(txbox_schedule *schedule, line *l)
{
    if (l->is_busy)
        return;
    l->spills &= l->fresh != NULL;
    if (l->retry_due_ms != 0 && l->parked == NULL && !l->spills) {
        move_line(l, &schedule->resting);
        return;
    }
    const txbox_job *first = l->parked != NULL ? l->parked : l->fresh;
    if (first != NULL) {
        move_line(l, l->spills ? &schedule->lanes[schedule->lane_count - 1]
                               : lane_of(schedule, first));
        return;
    }
    move_line(l, NULL);
    assert(schedule->lines != NULL);
    HASH_DEL(schedule->lines, l);
    free(l);
}

void txbox_schedule_add_fresh(txbox_schedule *schedule, txbox_job *jobs, int64_t now_ms)
{
    for (txbox_job *job = jobs, *next; job != NULL; job = next) {
        next = job->next;
        job->epoch = schedule->epoch;
        job->arrived_ms = now_ms;
        admit(schedule, line_for(schedule, job), job);
        place(schedule, job->line);
    }
}

void txbox_schedule_add_parked(txbox_schedule *schedule, txbox_job *jobs)
{
    const line *filling = NULL;
    for (txbox_job *job = jobs, *next; job != NULL; job = next) {
        next = job->next;
        line *l = line_for(schedule, job);
        if (l != filling && l->parked_count > 0) {
            txbox_job_free(job);
            continue;
        }
        filling = l;
        admit(schedule, l, job);
        place(schedule, l);
    }
}

bool txbox_schedule_has_parked(const txbox_schedule *schedule, int64_t key_hash, int64_t number)
{
    const line *l = find_line(schedule, key_hash != 0 ? key_hash : -number);
    return l != NULL && l->parked_count > 0;
}

/* Each lane in its turn. */
static lane *lane_with_work(const txbox_schedule *schedule, int64_t now_ms)
{
    for (size_t i = 0; i < schedule->lane_count; i++) {
        lane *candidate = &schedule->lanes[(schedule->next_lane + i) % schedule->lane_count];
        if (candidate->ready != NULL && txbox_lane_has_room(&candidate->pace, now_ms))
            return candidate;
    }
    return NULL;
}

bool txbox_schedule_has_work(const txbox_schedule *schedule, int64_t now_ms)
{
    return lane_with_work(schedule, now_ms) != NULL;
}

static void take_from_line(const txbox_schedule *schedule, line *l, txbox_batch *batch, size_t size,
                           size_t *bytes)
{
    const lane *from = l->waits_in;
    txbox_job **list = l->parked != NULL && !l->spills ? &l->parked : &l->fresh;
    for (txbox_job *job; (job = *list) != NULL && batch->count < size && *bytes < BATCH_BYTES_MAX &&
                         (l->spills || lane_of(schedule, job) == from);) {
        DL_DELETE(*list, job);
        job->spills |= l->spills && job->ruling == NULL;
        batch->jobs[batch->count++] = job;
        *bytes += txbox_message_size(job->message);
    }
    move_line(l, NULL);
    l->is_busy = true;
    l->retry_due_ms = 0;
}

bool txbox_schedule_take(txbox_schedule *schedule, txbox_batch *batch, int64_t now_ms)
{
    lane *from = lane_with_work(schedule, now_ms);
    if (from == NULL)
        return false;
    *batch = (txbox_batch){
        .jobs = batch->jobs, .lane = (size_t)(from - schedule->lanes), .may_put_back = true};
    schedule->next_lane = batch->lane + 1;
    from->pace.busy++;

    /* What cannot share a transaction is better left for another worker. */
    const txbox_consumer *consumer = schedule->consumer;
    bool is_alone =
        batch->lane < consumer->handler_count && consumer->handlers[batch->lane]->runs_alone;
    size_t size = is_alone ? 1 : txbox_lane_batch_size(&from->pace), bytes = 0;
    while (from->ready != NULL && batch->count < size && bytes < BATCH_BYTES_MAX)
        take_from_line(schedule, from->ready, batch, size, &bytes);
    return true;
}

static void take_back(txbox_schedule *schedule, txbox_job *job, bool is_settled,
                      txbox_job **finished)
{
    bool is_fresh = job->number == 0;
    if (!is_settled && (!is_fresh || job->epoch == schedule->epoch)) {
        DL_PREPEND(*list_of(job->line, job), job);
        return;
    }
    dismiss(schedule, job);
    if (is_settled && is_fresh)
        DL_APPEND(*finished, job);
    else
        txbox_job_free(job);
}

void txbox_schedule_finish(txbox_schedule *schedule, const txbox_batch *batch, txbox_job *sequel,
                           txbox_job **finished, int64_t now_ms)
{
    txbox_lane_pace *pace = &schedule->lanes[batch->lane].pace;
    pace->busy--;
    txbox_lane_learn(pace, batch, now_ms);

    /* Backwards, so that jobs return in order, and a line that got stuck goes behind the rest. */
    line *released = NULL, *last = NULL;
    for (size_t i = batch->count; i-- > 0;) {
        txbox_job *job = batch->jobs[i];
        line *l = job->line;
        bool is_settled = i < batch->settled && job->fate != TXBOX_FATE_PUT_BACK;
        bool may_rest = l->fresh == NULL || now_ms - l->fresh->arrived_ms < REST_MAX_MS;
        if (is_settled && may_rest && txbox_job_returns_soon(job))
            l->retry_due_ms = now_ms + job->ruling->setback.delay_ms;
        take_back(schedule, job, is_settled, finished);
        if (l != last)
            DL_APPEND(released, l);
        last = l;
    }
    txbox_schedule_add_parked(schedule, sequel);
    for (line *l = released, *next; l != NULL; l = next) {
        next = l->next;
        l->is_busy = false;
        place(schedule, l);
    }
}

int64_t txbox_schedule_forget_fresh(txbox_schedule *schedule)
{
    for (line *l = schedule->lines, *next; l != NULL; l = next) {
        next = l->hh.next;
        for (const txbox_job *job = l->fresh; job != NULL; job = job->next)
            dismiss(schedule, job);
        txbox_jobs_free(l->fresh);
        l->fresh = NULL;
        place(schedule, l);
    }
    return ++schedule->epoch;
}

bool txbox_schedule_spill(txbox_schedule *schedule, int64_t arrived_before_ms)
{
    bool any = false;
    for (line *l = schedule->lines, *next; l != NULL; l = next) {
        next = l->hh.next;
        if (l->fresh != NULL && l->fresh->arrived_ms < arrived_before_ms) {
            any = l->spills = true;
            place(schedule, l);
        }
    }
    return any;
}

void txbox_schedule_wake(txbox_schedule *schedule, int64_t expected_before_ms)
{
    for (line *l = schedule->resting.ready, *next; l != NULL; l = next) {
        next = l->next;
        if (l->retry_due_ms < expected_before_ms) {
            l->retry_due_ms = 0;
            place(schedule, l);
        }
    }
}

bool txbox_schedule_has_idle_lane(const txbox_schedule *schedule)
{
    for (size_t i = 0; i + 1 < schedule->lane_count; i++) {
        const lane *candidate = &schedule->lanes[i];
        if (candidate->ready == NULL && candidate->pace.busy < candidate->pace.workers)
            return true;
    }
    return false;
}

txbox_load txbox_schedule_fresh_load(const txbox_schedule *schedule)
{
    return schedule->fresh;
}

txbox_load txbox_schedule_parked_load(const txbox_schedule *schedule, size_t index)
{
    return schedule->lanes[index].parked;
}

size_t txbox_schedule_busy_workers(const txbox_schedule *schedule, size_t index)
{
    return schedule->lanes[index].pace.busy;
}
