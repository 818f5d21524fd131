/* Messages that wait in memory for a retry of their key. */
#include "consumer/dispatch/schedule.h"
#include "desk.h"

/* A real schedule, worked by this thread. Its clock moves only when a test says. */
typedef struct {
    desk *desk;
    txbox_schedule *schedule;
    size_t acked;
    int64_t now_ms;
} office;

enum { NOW_MS = 1000000 };

static office office_open(fixture *f)
{
    office o = {desk_open(f->db, LIST("retry.delay", "500ms")), .now_ms = NOW_MS};
    o.schedule = txbox_schedule_new(o.desk->consumer);
    txbox_lane_configure(txbox_schedule_limits(o.schedule, 0), o.desk->consumer->handlers[0],
                         o.desk->group->lane_settings);
    return o;
}

/* Schedules what is on the desk, and runs all that can run. */
static void work(office *o)
{
    txbox_job *parked = NULL;
    for (size_t i = o->desk->count; i-- > 0;) {
        if (o->desk->jobs[i]->number != 0) {
            o->desk->jobs[i]->next = parked;
            parked = o->desk->jobs[i];
        }
    }
    for (size_t i = 0; i < o->desk->count; i++) {
        if (o->desk->jobs[i]->number == 0)
            txbox_schedule_add_fresh(o->schedule, o->desk->jobs[i], o->now_ms);
    }
    txbox_schedule_add_parked(o->schedule, parked);
    o->desk->count = 0;

    txbox_assignment *taken = &o->desk->group->work;
    while (txbox_schedule_take(o->schedule, taken, o->now_ms)) {
        txbox_job *finished = NULL;
        assert_int_equal(txbox_group_run(o->desk->group, &(txbox_error){0}), TXBOX_OK);
        txbox_schedule_return(o->schedule, taken->jobs, taken->count, &finished, o->now_ms);
        txbox_schedule_finish(o->schedule, taken, o->now_ms);
        for (const txbox_job *job = finished; job != NULL; job = job->next)
            o->acked++;
        txbox_jobs_free(finished);
    }
}

/* Enough groups for the lane to take several messages at once. */
static void warm_up(office *o, test_db *db)
{
    for (int n = 0; n < 32; n++)
        desk_add(o->desk, textf("warm%d", n), NULL, "");
    work(o);
    sql(db, "TRUNCATE applied, txbox.claim");
    o->acked = 0;
}

static office fail_one_with_followers(fixture *f, const char *failure)
{
    office o = office_open(f);
    warm_up(&o, f->db);
    desk_add(o.desk, "1", "a", failure);
    desk_add(o.desk, "2", "a", "");
    desk_add(o.desk, "3", "a", "");
    desk_add(o.desk, "other", "b", "");
    work(&o);
    desk_add(o.desk, "4", "a", "");
    work(&o);
    assert_string_equal(applied_ids(f->db), "other");
    return o;
}

static void followers_of_a_quick_retry_are_neither_parked_nor_claimed_nor_acked(fixture *f)
{
    for (const char *const *failure = LIST("retry 1", "query SELECT 1\nretry 1"); *failure != NULL;
         failure++) {
        office o = fail_one_with_followers(f, *failure);
        assert_parked(f->db, "1:retrying:1:retry");
        assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.claim"), 2);
        assert_int_equal(o.acked, 2);

        sql(f->db, "UPDATE txbox.parked SET due_at = now()");
        assert_int_equal(desk_add_due(o.desk), 1);
        work(&o);
        assert_string_equal(applied_ids(f->db), "other,1,2,3,4");
        assert_int_equal(o.acked, 5);
        txbox_schedule_free(o.schedule);
    }
}

static void followers_are_parked_if_the_retry_does_not_come(fixture *f)
{
    office o = fail_one_with_followers(f, "retry 1");
    txbox_schedule_wake(o.schedule, NOW_MS);
    assert_false(txbox_schedule_has_work(o.schedule, NOW_MS));
    txbox_schedule_wake(o.schedule, NOW_MS + 501);
    work(&o);
    assert_parked(f->db, "1:retrying:1:retry,2:waiting:0,3:waiting:0,4:waiting:0");
    assert_int_equal(o.acked, 5);
    txbox_schedule_free(o.schedule);
}

static void followers_are_parked_if_quick_retries_go_on_and_on(fixture *f)
{
    office o = fail_one_with_followers(f, "postpone");
    for (int second = 1; second <= 2; second++) {
        assert_int_equal(o.acked, 2);
        o.now_ms += 1000;
        sql(f->db, "UPDATE txbox.parked SET due_at = now()");
        assert_int_equal(desk_add_due(o.desk), 1);
        work(&o);
    }
    assert_parked(f->db, "1:retrying:0:postponed,2:waiting:0,3:waiting:0,4:waiting:0");
    assert_int_equal(o.acked, 5);
    txbox_schedule_free(o.schedule);
}

static void followers_of_a_long_wait_are_parked_at_once(fixture *f)
{
    office o = fail_one_with_followers(f, "after 60000");
    assert_parked(f->db, "1:retrying:1:retry,2:waiting:0,3:waiting:0,4:waiting:0");
    txbox_schedule_free(o.schedule);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        database_test(followers_of_a_quick_retry_are_neither_parked_nor_claimed_nor_acked),
        database_test(followers_are_parked_if_the_retry_does_not_come),
        database_test(followers_are_parked_if_quick_retries_go_on_and_on),
        database_test(followers_of_a_long_wait_are_parked_at_once),
    };
    return run_fixture_tests(tests);
}
