/* The schedule, under a seeded mix of arrivals, partial groups, retries, spills and rebalances. */
#include "consumer/dispatch/schedule.h"
#include "support/test.h"

enum { KEYS = 12, HANDLERS = 3, WORKERS = 2, SLOTS = HANDLERS * WORKERS + 1, STEPS = 20000 };

/* A job's digest is its position in its key. */
typedef struct {
    txbox_consumer *consumer;
    txbox_schedule *schedule;
    txbox_assignment groups[SLOTS];
    int64_t sent[KEYS], settled[KEYS];
    int holder[KEYS]; /* a slot, from 1 */
    unsigned seed;
    int64_t now_ms;
} world;

static size_t roll(world *w, size_t sides)
{
    return sides > 0 ? (size_t)rand_r(&w->seed) % sides : 0;
}

static void deliver(world *w)
{
    size_t key = roll(w, KEYS);
    txbox_job *job = calloc(1, sizeof *job);
    assert_non_null(job);
    job->message = txbox_message_copy(&(txbox_message){0});
    job->key_hash = (int64_t)key + 1;
    job->group_max = roll(w, 10) == 0 ? roll(w, 4) : 0;
    job->digest = w->sent[key]++;
    job->handler = w->consumer->handlers[(key + (size_t)job->digest / 3) % HANDLERS];
    txbox_schedule_add_fresh(w->schedule, job, w->now_ms);
}

static void take(world *w, int slot)
{
    txbox_assignment *group = &w->groups[slot];
    if (!txbox_schedule_take(w->schedule, group, w->now_ms))
        return;
    assert_in_range(txbox_schedule_limits(w->schedule, group->lane)->busy, 1, WORKERS);
    for (size_t i = 0; i < group->count; i++) {
        const txbox_job *job = group->jobs[i];
        int *holder = &w->holder[job->key_hash - 1];
        assert_true(*holder == 0 || *holder == slot + 1);
        assert_true(group->lane == HANDLERS || job->handler->index == group->lane);
        assert_true(group->lane == HANDLERS || job->group_max == 0 ||
                    group->count <= job->group_max);
        *holder = slot + 1;
    }
}

/* True if the rest of its key is to wait. */
static bool settle(world *w, txbox_job *job)
{
    int64_t *settled = &w->settled[job->key_hash - 1];
    assert_true(job->digest <= *settled); /* a repeat at worst, and never a gap */
    *settled += job->digest == *settled;
    job->state = TXBOX_JOB_SETTLED;
    job->result = roll(w, 20) == 0 ? TXBOX_RESULT_FAILED : TXBOX_RESULT_APPLIED;
    if (job->result == TXBOX_RESULT_APPLIED)
        return false;
    txbox_job_fail(job, &(txbox_failure){TXBOX_FAILURE_POSTPONE, .least_delay_ms = 30});
    txbox_failure_decide(job->failure, &(txbox_settings){0}, 0, 0);
    return true;
}

static void finish(world *w, txbox_assignment *group)
{
    size_t reached = roll(w, 4) == 0 ? roll(w, group->count) : group->count;
    int64_t waiting_key = 0;
    for (size_t i = 0; i < group->count; i++) {
        txbox_job *job = group->jobs[i];
        w->holder[job->key_hash - 1] = 0;
        if (i < reached && job->key_hash != waiting_key && settle(w, job))
            waiting_key = job->key_hash;
    }
    txbox_job *finished = NULL;
    size_t early = roll(w, group->count);
    txbox_schedule_return(w->schedule, group->jobs + early, group->count - early, &finished,
                          w->now_ms);
    txbox_schedule_return(w->schedule, group->jobs, early, &finished, w->now_ms);
    txbox_schedule_finish(w->schedule, group, w->now_ms);
    txbox_jobs_free(finished);
    group->count = 0;
}

static void work(world *w)
{
    txbox_schedule_wake(w->schedule, ++w->now_ms);
    int slot = (int)roll(w, SLOTS);
    if (w->groups[slot].count > 0)
        finish(w, &w->groups[slot]);
    else
        take(w, slot);
}

static void step(world *w)
{
    size_t event = roll(w, 1000);
    w->now_ms++;
    if (event < 600) {
        deliver(w);
    } else if (event < 990) {
        work(w);
    } else if (event < 997) {
        txbox_schedule_spill(w->schedule, w->now_ms - 20);
    } else {
        txbox_schedule_forget_fresh(w->schedule);
        memcpy(w->sent, w->settled, sizeof w->sent);
    }
}

static void keys_keep_their_order_and_lanes_their_limits(fixture *f)
{
    (void)f;
    for (unsigned seed = 1; seed <= 5; seed++) {
        world w = {txbox_consumer_new("billing"), .seed = seed};
        for (int i = 0; i < HANDLERS; i++)
            txbox_consumer_on(w.consumer, textf("topic%d", i), NULL, NULL);
        w.schedule = txbox_schedule_new(w.consumer);
        for (size_t lane = 0; lane <= HANDLERS; lane++)
            *txbox_schedule_limits(w.schedule, lane) = (txbox_lane_limits){WORKERS, 8};
        for (int slot = 0; slot < SLOTS; slot++)
            w.groups[slot].jobs = test_memory(TXBOX_GROUP_MAX * sizeof(txbox_job *));

        for (int i = 0; i < STEPS; i++)
            step(&w);
        for (int i = 0; i < 10 * STEPS && txbox_schedule_fresh_load(w.schedule).jobs > 0; i++)
            work(&w);
        assert_int_equal(txbox_schedule_fresh_load(w.schedule).jobs, 0);
        for (int key = 0; key < KEYS; key++)
            assert_true(w.settled[key] >= w.sent[key] && w.sent[key] > 0);
        txbox_schedule_free(w.schedule);
        txbox_consumer_free(w.consumer);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plain_test(keys_keep_their_order_and_lanes_their_limits),
    };
    return run_fixture_tests(tests);
}
