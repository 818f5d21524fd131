/* A handler with a bug, and the operators who clear up after it while traffic goes on. */
#include "fault.h"

#include "cli/command.h"

enum { POISONED_KEYS = 20 };

/* Only the poisoned letters, so that a wrong one stays for the checker to find. */
#define REPLAY(d) "dlq", "replay", "--consumer", (d)->consumer, "--cause", "bug", "--yes"

static void add_bug(drill *d)
{
    sql(d->f->db, "INSERT INTO bug DEFAULT VALUES");
}

static void fix_bug(drill *d)
{
    sql(d->f->db, "DELETE FROM bug");
}

/* The other keys must go on. */
static void make_dead_letters(drill *d)
{
    add_bug(d);
    write_to_keys(d, 0, POISONED_KEYS, "poison");
    await_keys(d, POISONED_KEYS, BUSY_KEYS - POISONED_KEYS);
    wait_until(count_dead_letters(d) >= POISONED_KEYS);
}

static void replay_in_traffic(drill *d)
{
    make_dead_letters(d);
    fix_bug(d);
    txbox_output(d->f, REPLAY(d), "--rate", "20/s");
    meanwhile(d);
}

static void two_replays(drill *d)
{
    make_dead_letters(d);
    fix_bug(d);
    test_process *operators[] = {start_txbox(d->f, REPLAY(d)), start_txbox(d->f, REPLAY(d))};
    for (int i = 0; i < 2; i++) {
        int code = process_wait(operators[i]);
        assert_true(code == CLI_EXIT_OK || code == CLI_EXIT_NOT_FOUND);
    }
    meanwhile(d);
}

static void replay_before_the_fix(drill *d)
{
    make_dead_letters(d);
    assert_int_equal(run_txbox(d->f, REPLAY(d), "--wait").code, CLI_EXIT_FAILED);
    assert_int_equal(count_dead_letters(d), POISONED_KEYS);
    fix_bug(d);
    txbox_output(d->f, REPLAY(d));
    meanwhile(d);
}

static void replay_cancelled(drill *d)
{
    make_dead_letters(d);
    fix_bug(d);
    txbox_output(d->f, REPLAY(d), "--rate", "10/m");
    wait_until(sql_int(d->f->db, "SELECT count(*) FROM txbox.parked WHERE type = 'poison'") <
               POISONED_KEYS);
    txbox_output(d->f, "dlq", "cancel", sql_text(d->f->db, "SELECT max(id) FROM txbox.replay"));
    assert_in_range(count_dead_letters(d), 1, POISONED_KEYS - 1);
    txbox_output(d->f, REPLAY(d));
    meanwhile(d);
}

/* It kills each process that runs it, until it is found. No neighbour may be blamed. */
static void fatal_message(drill *d)
{
    d->handler_may_abort = true;
    add_bug(d);
    write_to_keys(d, 0, 1, "fatal");
    wait_until((actors_tend(d), count_dead_letters(d) > 0));
    await_keys(d, 1, BUSY_KEYS - 1);
    actors_tend(d);
    d->handler_may_abort = false;
    fix_bug(d);
    txbox_output(d->f, "dlq", "replay", "--consumer", d->consumer, "--yes",
                 sql_text(d->f->db, "SELECT id FROM written WHERE type = 'fatal'"
                                    " ORDER BY number DESC LIMIT 1"));
    await_keys(d, 0, 1);
    meanwhile(d);
}

const fault operator_faults[] = {
    FAULT(replay_in_traffic, OPERATIONS, USUAL),       FAULT(two_replays, OPERATIONS, USUAL),
    FAULT(replay_before_the_fix, OPERATIONS, USUAL),   FAULT(replay_cancelled, OPERATIONS, USUAL),
    FAULT(fatal_message, OPERATIONS, SLOW, NO_ELDERS), {0},
};
