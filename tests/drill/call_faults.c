/* An owner that freezes or dies in its handler, around a call that must not be made twice. The
 * steps that show on the wire are in step_faults.c. */
#include "fault.h"
#include "steps.h"

#include <sys/wait.h>
#include <unistd.h>

enum { TRY_MS = 1500, RETRYING_KEYS = 4 };

static bool is_frozen(const actor *a)
{
    siginfo_t info = {0};
    waitid(P_PID, (id_t)process_id(a->process), &info, WSTOPPED | WNOHANG | WNOWAIT);
    return info.si_pid != 0;
}

static bool freezes_at(drill *d, const actor *a, const char *step)
{
    const char *path = textf(FREEZE_REQUEST, d->gateway, (int)process_id(a->process), step);
    scratch_file(strrchr(path, '/') + 1, "");
    if (strcmp(step, IN_RETRY) == 0)
        write_to_keys(d, roll(d, 0, BUSY_KEYS - RETRYING_KEYS), RETRYING_KEYS, "retries");
    for (int64_t end_ms = now_ms() + TRY_MS; access(path, F_OK) == 0 && now_ms() < end_ms;)
        sleep_ms(5);
    if (unlink(path) == 0)
        return false;
    wait_until(is_frozen(a));
    return true;
}

/* One of the two may have no share of the keys. */
static actor *freeze_one_at(drill *d, const char *step)
{
    actor *victim = pick_victim(d, CONSUMER);
    for (test_wait wait = wait_begin(WAIT_LIMIT_S); !freezes_at(d, victim, step);) {
        if (!wait_goes_on(&wait))
            fail_test("no consumer came to the step %s", step);
        writers_note_recovery(d->writers);
        actors_tend(d);
        victim = partner_of(d, victim);
    }
    return victim;
}

/* Its intents and leases expire, and its partner applies what it held. Then it goes on. */
static void freeze_until_replaced(drill *d, const char *step)
{
    const actor *victim = freeze_one_at(d, step);
    await_keys(d, 0, BUSY_KEYS);
    process_thaw(victim->process);
    meanwhile(d);
}

static void frozen_before_call(drill *d)
{
    freeze_until_replaced(d, BEFORE_CALL);
}

static void frozen_in_call(drill *d)
{
    freeze_until_replaced(d, IN_CALL);
}

static void frozen_after_call(drill *d)
{
    freeze_until_replaced(d, AFTER_CALL);
}

static void frozen_in_retry(drill *d)
{
    freeze_until_replaced(d, IN_RETRY);
}

/* It wakes while its partner is taking over, before or after its intents expire. */
static void woken_in_takeover(drill *d)
{
    const char *const steps[] = {BEFORE_CALL, IN_CALL, AFTER_CALL, IN_RETRY};
    const actor *victim = freeze_one_at(d, steps[roll(d, 0, 3)]);
    sleep_ms(roll(d, 1500, 4000));
    process_thaw(victim->process);
    meanwhile(d);
}

static void crash_at(drill *d, const char *step)
{
    actor *victim = freeze_one_at(d, step);
    actor_kill(victim);
    actor_start(d, victim);
    meanwhile(d);
}

static void crash_in_call(drill *d)
{
    crash_at(d, IN_CALL);
}

static void crash_in_retry(drill *d)
{
    crash_at(d, IN_RETRY);
}

const fault call_faults[] = {
    FAULT(frozen_before_call, OPERATIONS, USUAL, WITH_CALLS),
    FAULT(frozen_in_call, OPERATIONS, USUAL, WITH_CALLS),
    FAULT(frozen_after_call, OPERATIONS, USUAL, WITH_CALLS),
    FAULT(frozen_in_retry, OPERATIONS, USUAL, WITH_CALLS),
    FAULT(woken_in_takeover, OPERATIONS, USUAL, WITH_CALLS),
    FAULT(crash_in_call, STEPS, USUAL, WITH_CALLS | NO_ELDERS),
    FAULT(crash_in_retry, STEPS, USUAL, WITH_CALLS | NO_ELDERS),
    {0},
};
