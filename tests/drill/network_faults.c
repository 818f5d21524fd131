/* A bad network between txbox and its servers: for one process, or for all of them. */
#include "fault.h"

typedef void (*proxy_action)(test_proxy *proxy);

static void delay(test_proxy *proxy)
{
    proxy_delay(proxy, 40);
}

static void mend(test_proxy *proxy)
{
    proxy_delay(proxy, 0);
    proxy_resume(proxy);
}

static void disturb(drill *d, bool to_broker, proxy_action action)
{
    test_proxy *links[ACTORS];
    int chosen = roll(d, 0, 2 * ACTORS - 1), count = 0;
    for (int i = 0; i < ACTORS; i++)
        if (chosen == i || chosen >= ACTORS)
            links[count++] = to_broker ? d->actors[i].to_broker : d->actors[i].to_database;
    for (int i = 0; i < count; i++)
        action(links[i]);
    meanwhile(d);
    for (int i = 0; i < count; i++)
        mend(links[i]);
}

static void database_cut(drill *d)
{
    disturb(d, false, proxy_cut);
}

static void database_silent(drill *d)
{
    disturb(d, false, proxy_silence);
}

static void database_delayed(drill *d)
{
    disturb(d, false, delay);
}

static void broker_cut(drill *d)
{
    disturb(d, true, proxy_cut);
}

static void broker_silent(drill *d)
{
    disturb(d, true, proxy_silence);
}

static void broker_delayed(drill *d)
{
    disturb(d, true, delay);
}

/* As when a firewall forgets them: neither end is told, and the servers keep their locks. */
static void connections_stranded(drill *d)
{
    for (int i = 0; i < ACTORS; i++) {
        proxy_strand(d->actors[i].to_database);
        proxy_strand(d->actors[i].to_broker);
    }
    await_keys(d, 0, BUSY_KEYS);
    for (int i = 0; i < ACTORS; i++) {
        proxy_cut(d->actors[i].to_database);
        proxy_cut(d->actors[i].to_broker);
        proxy_resume(d->actors[i].to_database);
        proxy_resume(d->actors[i].to_broker);
    }
    meanwhile(d);
}

const fault network_faults[] = {
    FAULT(database_cut, NETWORK, OFTEN),
    FAULT(database_silent, NETWORK, OFTEN),
    FAULT(database_delayed, NETWORK, USUAL),
    FAULT(broker_cut, NETWORK, OFTEN, ONE_NODE),
    FAULT(broker_silent, NETWORK, OFTEN, ONE_NODE),
    FAULT(broker_delayed, NETWORK, USUAL, ONE_NODE),
    FAULT(connections_stranded, OPERATIONS, SLOW, ONE_NODE),
    {0},
};
