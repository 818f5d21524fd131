/* Relays and consumers that die, freeze, come and go. */
#include "fault.h"

enum { CROWD = 20 };

static void kill_one(drill *d, drill_role role)
{
    actor *victim = pick_victim(d, role);
    actor_kill(victim);
    meanwhile(d);
    actor_start(d, victim);
}

static void kill_both(drill *d, drill_role role)
{
    for (int i = 0; i < PAIR; i++)
        actor_kill(actor_of(d, role, i));
    meanwhile(d);
    for (int i = 0; i < PAIR; i++)
        actor_start(d, actor_of(d, role, i));
}

static void freeze(drill *d, const actor *victim)
{
    process_freeze(victim->process);
    meanwhile(d);
    process_thaw(victim->process);
}

static void restart_in_turn(drill *d, drill_role role)
{
    actor *first = pick_victim(d, role);
    actor_stop(first);
    actor_start(d, first);
    if (d->plan.rig & NO_ELDERS) {
        actor_stop(partner_of(d, first));
        actor_start(d, partner_of(d, first));
    }
    meanwhile(d);
}

static void relay_killed(drill *d)
{
    kill_one(d, RELAY);
}

static void consumer_killed(drill *d)
{
    kill_one(d, CONSUMER);
}

static void both_relays_killed(drill *d)
{
    kill_both(d, RELAY);
}

static void both_consumers_killed(drill *d)
{
    kill_both(d, CONSUMER);
}

static void relay_frozen(drill *d)
{
    const actor *any = actor_of(d, RELAY, roll(d, 0, 1)), *leader = leading_relay(d);
    freeze(d, leader != NULL ? leader : any);
}

static void consumer_frozen(drill *d)
{
    freeze(d, actor_of(d, CONSUMER, roll(d, 0, 1)));
}

/* Its partner must take its work and break its locks. Then it wakes with messages in hand. */
static void consumer_frozen_until_replaced(drill *d)
{
    const actor *victim = actor_of(d, CONSUMER, roll(d, 0, 1));
    process_freeze(victim->process);
    await_keys(d, 0, BUSY_KEYS);
    process_thaw(victim->process);
    meanwhile(d);
}

static void relays_restarted(drill *d)
{
    restart_in_turn(d, RELAY);
}

static void consumers_restarted(drill *d)
{
    restart_in_turn(d, CONSUMER);
}

static void rebalance(drill *d)
{
    test_process *third = actor_spawn(d, actor_of(d, CONSUMER, 0));
    process_wait_for_log(third, "consumer.started");
    meanwhile(d);
    stop_cleanly(third);
}

static void twenty_start_at_once(drill *d)
{
    test_process *crowd[CROWD];
    for (int i = 0; i < CROWD; i++)
        crowd[i] = actor_spawn(d, &d->actors[i % ACTORS]);
    for (int i = 0; i < CROWD; i++)
        process_wait_for_log(crowd[i], ".started");
    await_keys(d, 0, BUSY_KEYS);
    for (int i = 0; i < CROWD; i++)
        process_signal(crowd[i], SIGTERM);
    for (int i = 0; i < CROWD; i++)
        assert_int_equal(process_wait(crowd[i]), 0);
    meanwhile(d);
}

const fault process_faults[] = {
    FAULT(relay_killed, RELAYS, OFTEN),
    FAULT(both_relays_killed, RELAYS, USUAL, NO_ELDERS),
    FAULT(relay_frozen, RELAYS, OFTEN),
    FAULT(relays_restarted, RELAYS, USUAL),
    FAULT(consumer_killed, CONSUMERS, OFTEN),
    FAULT(both_consumers_killed, CONSUMERS, USUAL, NO_ELDERS),
    FAULT(consumer_frozen, CONSUMERS, OFTEN),
    FAULT(consumer_frozen_until_replaced, OPERATIONS, SLOW),
    FAULT(consumers_restarted, CONSUMERS, USUAL),
    FAULT(rebalance, CONSUMERS, USUAL),
    FAULT(twenty_start_at_once, OPERATIONS, SLOW),
    {0},
};
