/* Crashes and lost replies at exact steps. The proxies find the step on the wire, so the product
 * holds no switch. A step that never comes fails the drill. */
#include "fault.h"
#include "steps.h"

enum { TRY_MS = 1500, SKIP_MAX = 3, PACKETS_MAX = 60, PREFETCH_CRASHES = 25 };

typedef enum { TO_DATABASE, TO_BROKER } link_kind;
typedef enum { CRASH, DISCONNECT } mishap;

/* The type of nearly every message. The handler sends it to PostgreSQL too. */
static const char message[] = "ordinary";

/* A consumer's statements are prepared, so only their values show. It admits a group with an array
 * of UUIDs, which starts so. Each message's claim, statements and commit then follow in turn. */
static const char ids[] = "\0\0\0\x01\0\0\0\x24";

/* A group's last COMMIT, which waits for the disk, ends in an Execute and a Sync of 15 bytes. The
 * answer that springs the second trap may be that of an earlier one, which did not wait. */
static const proxy_trap commit = {AT_REQUEST, message, sizeof message - 1, .all_but = 15};
static const proxy_trap committed = {AT_ANSWER, message, sizeof message - 1, .answer = "COMMIT"};

static bool springs_on(drill *d, actor *a, link_kind link, proxy_trap trap, mishap what)
{
    test_proxy *proxy = link == TO_DATABASE ? a->to_database : a->to_broker;
    trap.client = link == TO_BROKER && d->f->broker->is_kafka ? a->name : NULL;
    trap.victim = what == CRASH ? process_id(a->process) : 0;
    proxy_set_trap(proxy, trap);
    for (int64_t end_ms = now_ms() + TRY_MS; !proxy_trap_has_sprung(proxy) && now_ms() < end_ms;)
        sleep_ms(5);
    proxy_remove_trap(proxy);
    if (!proxy_trap_has_sprung(proxy))
        return false;
    if (what == CRASH) {
        assert_int_equal(process_wait(a->process), 128 + SIGKILL);
        actor_start(d, a);
    }
    return true;
}

/* A relay that stands by takes no steps, so its partner is made to give way. */
static void make_leader(drill *d, actor *relay)
{
    test_process *partner = partner_of(d, relay)->process;
    if (leading_relay(d) == relay)
        return;
    process_freeze(partner);
    wait_until(leading_relay(d) == relay);
    process_thaw(partner);
}

static void spring(drill *d, drill_role role, link_kind link, proxy_trap trap, mishap what)
{
    actor *victim = pick_victim(d, role);
    for (test_wait wait = wait_begin(WAIT_LIMIT_S);;) {
        writers_note_recovery(d->writers);
        if (role == RELAY)
            make_leader(d, victim);
        if (springs_on(d, victim, link, trap, what))
            return;
        if (!wait_goes_on(&wait))
            fail_test("%s never came to the step", victim->name);
        actors_tend(d);
        trap.skip /= 2;
        if (role == CONSUMER && (d->plan.rig & NO_ELDERS) && partner_of(d, victim)->process != NULL)
            victim = partner_of(d, victim);
    }
}

static void at_step(drill *d, drill_role role, link_kind link, proxy_trap trap, mishap what)
{
    trap.skip = roll(d, 0, trap.size == 0 ? PACKETS_MAX : SKIP_MAX);
    spring(d, role, link, trap, what);
    meanwhile(d);
}

/* Kafka's OffsetCommit is request 8, and AMQP's basic.ack is class 60, method 80. */
static proxy_trap acknowledgement(const drill *d)
{
    return d->f->broker->is_kafka ? (proxy_trap){AT_REQUEST, "\0\x08", 2, .offset = 4}
                                  : (proxy_trap){AT_REQUEST, "\0\x3c\0\x50", 4, .offset = 7};
}

#define STEP(name, role, link, what, ...)            \
    static void name(drill *d)                       \
    {                                                \
        at_step(d, role, link, (__VA_ARGS__), what); \
    }
#define TRAP(moment, bytes) ((proxy_trap){moment, bytes, sizeof(bytes) - 1})

STEP(crash_on_delivery, CONSUMER, TO_BROKER, CRASH, TRAP(AT_ARRIVAL, message))
STEP(crash_before_claim, CONSUMER, TO_DATABASE, CRASH, TRAP(AT_REQUEST, ids))
STEP(crash_after_admission, CONSUMER, TO_DATABASE, CRASH, TRAP(AT_ANSWER, ids))
STEP(crash_after_claim, CONSUMER, TO_DATABASE, CRASH, TRAP(AT_REQUEST, message))
STEP(crash_in_handler, CONSUMER, TO_DATABASE, CRASH, TRAP(AT_REQUEST, LAST_STATEMENT))
STEP(crash_before_commit, CONSUMER, TO_DATABASE, CRASH, commit)
STEP(crash_after_commit, CONSUMER, TO_DATABASE, CRASH, committed)
STEP(crash_before_ack, CONSUMER, TO_BROKER, CRASH, acknowledgement(d))
STEP(consumer_crash_at_any_packet, CONSUMER, TO_DATABASE, CRASH, TRAP(AT_REQUEST, ""))
STEP(commit_reply_lost, CONSUMER, TO_DATABASE, DISCONNECT, committed)
STEP(ack_lost, CONSUMER, TO_BROKER, DISCONNECT, acknowledgement(d))

STEP(crash_before_intent, CONSUMER, TO_DATABASE, CRASH, TRAP(AT_REQUEST, CALL_NAME))
STEP(crash_after_intent, CONSUMER, TO_DATABASE, CRASH, TRAP(AT_ANSWER, CALL_NAME))
STEP(crash_before_outcome, CONSUMER, TO_DATABASE, CRASH, TRAP(AT_REQUEST, CALL_REPLY))
STEP(crash_after_outcome, CONSUMER, TO_DATABASE, CRASH, TRAP(AT_ANSWER, CALL_REPLY))
STEP(intent_reply_lost, CONSUMER, TO_DATABASE, DISCONNECT, TRAP(AT_ANSWER, CALL_NAME))
STEP(outcome_lost, CONSUMER, TO_DATABASE, DISCONNECT, TRAP(AT_REQUEST, CALL_REPLY))

STEP(crash_on_read, RELAY, TO_DATABASE, CRASH, TRAP(AT_ARRIVAL, message))
STEP(crash_in_send, RELAY, TO_BROKER, CRASH, TRAP(AT_REQUEST, message))
STEP(crash_before_confirm, RELAY, TO_BROKER, CRASH, TRAP(AT_ANSWER, message))
STEP(crash_before_save, RELAY, TO_DATABASE, CRASH, TRAP(AT_REQUEST, "save_position"))
STEP(crash_after_save, RELAY, TO_DATABASE, CRASH, TRAP(AT_ANSWER, "save_position"))
STEP(relay_crash_at_any_packet, RELAY, TO_DATABASE, CRASH, TRAP(AT_ARRIVAL, ""))
STEP(save_reply_lost, RELAY, TO_DATABASE, DISCONNECT, TRAP(AT_ANSWER, "save_position"))
STEP(confirm_lost, RELAY, TO_BROKER, DISCONNECT, TRAP(AT_ANSWER, message))

/* By default RabbitMQ 4 drops a message after its twentieth delivery. */
static void crashes_with_full_prefetch(drill *d)
{
    actor *victim = actor_of(d, CONSUMER, 0), *partner = partner_of(d, victim);
    actor_stop(victim);
    actor_stop(partner);
    sql(d->f->db, "SELECT write('%s', 0, %d, 4)", d->topic, BUSY_KEYS);
    wait_until(broker_backlog(d->f->broker, d->consumer, d->topic) > BUSY_KEYS);
    actor_start(d, victim);
    for (int i = 0; i < PREFETCH_CRASHES; i++)
        wait_until(springs_on(d, victim, TO_BROKER, TRAP(AT_ARRIVAL, message), CRASH));
    actor_start(d, partner);
    meanwhile(d);
}

const fault step_faults[] = {
    FAULT(crash_on_delivery, STEPS, USUAL, ONE_NODE),
    FAULT(crash_before_claim, STEPS, USUAL),
    FAULT(crash_after_admission, STEPS, USUAL),
    FAULT(crash_after_claim, STEPS, USUAL),
    FAULT(crash_in_handler, STEPS, USUAL),
    FAULT(crash_before_commit, STEPS, USUAL),
    FAULT(crash_after_commit, STEPS, USUAL),
    FAULT(crash_before_ack, STEPS, USUAL, ONE_NODE),
    FAULT(consumer_crash_at_any_packet, STEPS, USUAL),
    FAULT(commit_reply_lost, STEPS, USUAL),
    FAULT(ack_lost, STEPS, USUAL, ONE_NODE),
    FAULT(crash_before_intent, STEPS, USUAL, WITH_CALLS),
    FAULT(crash_after_intent, STEPS, USUAL, WITH_CALLS),
    FAULT(crash_before_outcome, STEPS, USUAL, WITH_CALLS),
    FAULT(crash_after_outcome, STEPS, USUAL, WITH_CALLS),
    FAULT(intent_reply_lost, STEPS, USUAL, WITH_CALLS),
    FAULT(outcome_lost, STEPS, USUAL, WITH_CALLS),
    FAULT(crash_on_read, STEPS, USUAL),
    FAULT(crash_in_send, STEPS, USUAL, ONE_NODE),
    FAULT(crash_before_confirm, STEPS, USUAL, ONE_NODE),
    FAULT(crash_before_save, STEPS, USUAL),
    FAULT(crash_after_save, STEPS, USUAL),
    FAULT(relay_crash_at_any_packet, STEPS, USUAL),
    FAULT(save_reply_lost, STEPS, USUAL),
    FAULT(confirm_lost, STEPS, USUAL, ONE_NODE),
    FAULT(crashes_with_full_prefetch, STEPS, SLOW, ON_RABBITMQ | ONE_NODE | NO_ELDERS),
    {0},
};
