/* A drill: writers, two relays and two consumers on servers of their own, with faults thrown in.
 *
 *   writers -> PostgreSQL <- proxies <- relays    -> proxies -> broker
 *                         <- proxies <- consumers -> proxies ->
 */
#pragma once

#include "support/test.h"

/* The writers leave the last few keys to a long transaction. */
enum { BUSY_KEYS = 500, QUIET_KEYS = 10, KEYS = BUSY_KEYS + QUIET_KEYS };

typedef enum { RELAY, CONSUMER, ROLES } drill_role;
enum { PAIR = 2, ACTORS = ROLES * PAIR, NODES = 3, PARTITIONS = 4 };

#define CONSUMER_PROGRAM TXBOX_TEST_PROGRAMS "/drill_consumer_program"

/* What a rig has, and what a fault needs. */
enum {
    ON_KAFKA = 1 << 0,
    ON_RABBITMQ = 1 << 1,
    ONE_NODE = 1 << 2,    /* reached through proxies */
    THREE_NODES = 1 << 3, /* reached directly */
    SMALL_DISK = 1 << 4,
    ROOMY_DISK = 1 << 5,
    NO_ELDERS = 1 << 6,  /* otherwise the first relay and the first consumer are never ended */
    WITH_CALLS = 1 << 7, /* some messages call a gateway that is not idempotent */
};

/* A relay or a consumer, across its restarts. */
typedef struct {
    drill_role role;
    const char *name;
    test_process *process; /* NULL while it is meant to be down */
    test_proxy *to_database, *to_broker;
    int lives;
} actor;

typedef struct {
    int rig;
    unsigned seed;
    int rate; /* messages a second */
    const char *attempt_timeout;
} drill_plan;

typedef struct {
    fixture *f; /* its `db` follows the database from server to server */
    drill_plan plan;
    const char *topic, *consumer, *disk;
    const char *gateway;     /* the file that counts calls; NULL without WITH_CALLS */
    test_proxy *to_database; /* for the writers and the drill itself */
    int partitions;
    test_server *nodes[NODES];
    actor actors[ACTORS];
    struct writers *writers;
    unsigned short dice[3];
    bool handler_may_abort;

    const struct fault *const *inner_faults; /* the rest of this round; ends in NULL */
    int faults;
    int64_t messages;
} drill;

/* ---- rig.c ---- */

drill *drill_start(fixture *f, drill_plan plan);
/* Loads workload.sql and checker.sql. */
void drill_create_tables(test_db *db);
test_server *drill_start_postgres(const char *option, const char *value);
/* Leads everybody to another PostgreSQL server, as a floating address would. The last is down. */
void drill_move_to(drill *d, test_server *server);

/* Restores a dump into a new cluster, whose transaction ids start again. */
test_server *drill_copy_database(drill *d);

/* Suspends the drill's short `relay.keep`, or ends that. */
void keep_outbox(drill *d, bool keeps);

/* From `low` to `high`, by the seed. */
int roll(drill *d, int low, int high);

/* ---- actors.c ---- */

actor *actor_of(drill *d, drill_role role, int index);
actor *partner_of(drill *d, const actor *a);
/* NULL while none leads. */
actor *leading_relay(drill *d);
/* One that may be killed: the leader, if it can be. */
actor *pick_victim(drill *d, drill_role role);

/* A further process like the actor's own. */
test_process *actor_spawn(drill *d, actor *a);
void actor_start(drill *d, actor *a);
void actor_kill(actor *a);
void actor_stop(actor *a);
void stop_cleanly(test_process *process);
/* Fails if an actor has ended by itself, unless its handler may abort: then starts it again. */
void actors_tend(drill *d);

/* ---- writers.c ---- */

struct writers *writers_start(const char *url, const char *topic, int rate, unsigned seed);
/* Returns once no transaction is open. */
void writers_pause(struct writers *w);
void writers_resume(struct writers *w);
/* Without this call they soon slow to a trickle, so a slow machine cannot fall ever further back.
 */
void writers_note_recovery(struct writers *w);

/* ---- checker.c ---- */

/* Publishes one message of a type to each of some keys. */
void write_to_keys(drill *d, int first_key, int keys, const char *type);
/* Waits until all that is committed for these keys is applied. Returns how long that took. */
int64_t await_keys(drill *d, int first_key, int keys);
/* Around a fault that loses messages. At any other time, a gap is a false one. */
void allow_gaps(drill *d);
void forbid_gaps(drill *d);

/* Drains, and fails on any violation. */
void drill_audit(drill *d);
int64_t count_dead_letters(drill *d);

/* ---- gateway.c. Without WITH_CALLS, these do nothing. ---- */

void gateway_open(drill *d);
/* Lets the keys of messages in doubt go on, with no further call. */
void gateway_settle_doubts(drill *d);
/* Gives the checker every call so far, and prints how many there are. */
void gateway_report(drill *d);

/* ---- vitals.c ---- */

typedef enum { RELAY_KIB, CONSUMER_KIB, RELAY_FILES, CONSUMER_FILES, SCHEMA_KIB, VITALS } vital;
enum { SAMPLES_MAX = 1000 };

typedef struct {
    int64_t samples[SAMPLES_MAX][VITALS];
    int count;
} vitals;

void vitals_sample(vitals *v, drill *d);
/* Fails if the second half of the samples is well above the first. */
void vitals_check(const vitals *v);

/* ---- schedule.c ---- */

typedef struct {
    int times;                /* through the deck of faults, unless `seconds` is given */
    int seconds;              /* 0 for no limit */
    bool quick_only;          /* each quick fault once, and no slow one */
    bool singly;              /* no overlaps */
    bool is_lossless;         /* none of recovery_faults, so that every gap is a false one */
    bool soak;                /* samples the elders' vitals */
    const char *only;         /* a fault's name, or NULL */
    const char *const *among; /* if not NULL: only these, and the faults that need WITH_CALLS */
} drill_schedule;

void drill_run(drill *d, drill_schedule schedule);
