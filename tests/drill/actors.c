/* Starting and ending the relays and consumers. */
#include "drill.h"

actor *actor_of(drill *d, drill_role role, int index)
{
    return &d->actors[(int)role * PAIR + index];
}

actor *partner_of(drill *d, const actor *a)
{
    return &d->actors[(a - d->actors) ^ 1];
}

actor *leading_relay(drill *d)
{
    const char *leader = sql_text(d->f->db, "SELECT leader FROM txbox.routes");
    for (int i = 0; i < PAIR && leader != NULL; i++) {
        actor *relay = actor_of(d, RELAY, i);
        if (strcmp(leader, textf("%s-%d", relay->name, relay->lives)) == 0)
            return relay;
    }
    return NULL;
}

actor *pick_victim(drill *d, drill_role role)
{
    actor *any = actor_of(d, role, roll(d, 0, 1));
    if (!(d->plan.rig & NO_ELDERS))
        return actor_of(d, role, 1);
    actor *leader = role == RELAY ? leading_relay(d) : NULL;
    return leader != NULL ? leader : any;
}

static test_process *spawn_as(drill *d, const actor *a, const char *instance)
{
    fixture own = *d->f;
    fixture_set(&own, "TXBOX_INSTANCE_NAME", instance);
    fixture_set(&own, "TXBOX_KAFKA_OPTION_CLIENT_ID", a->name);
    fixture_set(&own, "TXBOX_DATABASE_URL", a->to_database->url);
    if (a->to_broker != NULL)
        fixture_set(&own, "TXBOX_BROKER_URL", a->to_broker->url);
    return a->role == RELAY ? start_txbox(&own, "relay")
                            : start_program(&own, CONSUMER_PROGRAM, d->consumer, d->topic);
}

test_process *actor_spawn(drill *d, actor *a)
{
    return spawn_as(d, a, unique_name("extra"));
}

void actor_start(drill *d, actor *a)
{
    a->process = spawn_as(d, a, textf("%s-%d", a->name, ++a->lives));
}

void actor_kill(actor *a)
{
    process_kill(a->process);
    a->process = NULL;
}

void stop_cleanly(test_process *process)
{
    process_wait_for_log(process, ".started");
    int code = process_stop(process);
    if (code != 0)
        fail_test("SIGTERM gave exit code %d:\n%s", code, process_log(process));
}

void actor_stop(actor *a)
{
    stop_cleanly(a->process);
    a->process = NULL;
}

void actors_tend(drill *d)
{
    for (actor *a = d->actors; a < d->actors + ACTORS; a++) {
        if (a->process == NULL || process_is_running(a->process))
            continue;
        int code = process_wait(a->process);
        if (!d->handler_may_abort || code != 128 + SIGABRT)
            fail_test("%s ended by itself, with code %d:\n%s", a->name, code,
                      process_log(a->process));
        actor_start(d, a);
    }
}
