/* The broker goes down, loses a node, or refuses. */
#include "fault.h"

static void interrupt(drill *d, const char *action, const char *remedy)
{
    server_do(d->f->broker_server, action);
    meanwhile(d);
    server_do(d->f->broker_server, remedy);
}

static void broker_restarted(drill *d)
{
    interrupt(d, "stop", "start");
}

static void broker_crashed(drill *d)
{
    /* RabbitMQ 3.10 loses a quorum queue for good if it dies just after the queue is declared. */
    sleep_ms(d->f->broker->is_kafka ? 0 : 2000);
    interrupt(d, "crash", "start");
}

static void broker_frozen(drill *d)
{
    interrupt(d, "freeze", "thaw");
}

static bool kafka_is_in_sync(drill *d)
{
    return *server_do(d->f->broker_server, "tool", "org.apache.kafka.tools.TopicCommand",
                      "--bootstrap-server", url_hosts(d->f->broker->url), "--describe",
                      "--under-replicated-partitions") == '\0';
}

/* Work must go on while the node is away. */
static void node_lost(drill *d)
{
    bool is_kafka = d->f->broker->is_kafka;
    int node = roll(d, 0, NODES - 1);
    const test_server *server = d->nodes[is_kafka ? 0 : node];
    server_do(server, "crash", is_kafka ? textf("broker%d", node + 1) : "node");
    await_keys(d, 0, BUSY_KEYS);
    meanwhile(d);
    server_do(server, "start");
    if (is_kafka)
        wait_until(kafka_is_in_sync(d));
}

static void memory_alarm(drill *d)
{
    server_do(d->f->broker_server, "ctl", "set_vm_memory_high_watermark", "0.000001");
    meanwhile(d);
    server_do(d->f->broker_server, "ctl", "set_vm_memory_high_watermark", "0.6");
}

static void signal_consumers(drill *d, void (*action)(test_process *))
{
    for (int i = 0; i < PAIR; i++)
        action(actor_of(d, CONSUMER, i)->process);
}

static bool is_parked_for(drill *d, const char *reason)
{
    writers_note_recovery(d->writers);
    return sql_bool(d->f->db, "SELECT EXISTS (SELECT FROM txbox.parked WHERE reason = '%s')",
                    reason);
}

/* RabbitMQ rejects some messages of a window, and takes later ones as room appears. */
static void queue_full(drill *d)
{
    server_do(d->f->broker_server, "ctl", "set_policy", "short", d->consumer,
              "{\"max-length\": 100, \"overflow\": \"reject-publish\"}");
    signal_consumers(d, process_freeze);
    wait_until(is_parked_for(d, "queue_full"));
    signal_consumers(d, process_thaw);
    meanwhile(d);
    server_do(d->f->broker_server, "ctl", "clear_policy", "short");
}

/* Kafka refuses one message of a window. Its key must wait for the replay, and the others go on. */
static void message_too_large(drill *d)
{
    kafka_configure_topic(d->f->broker, d->topic, LIST("max.message.bytes", "1100000"));
    await_keys(d, 0, BUSY_KEYS);
    sql(d->f->db,
        "SELECT write('%1$s', 0, 1, 3), write('%1$s', 0, 1, 1, 'oversized', 1200000),"
        " write('%1$s', 0, 1, 3)",
        d->topic);
    wait_until(count_dead_letters(d) > 0);
    await_keys(d, 1, BUSY_KEYS - 1);
    kafka_configure_topic(d->f->broker, d->topic, LIST("max.message.bytes", "2000000"));
    wait_until(run_txbox(d->f, "dlq", "replay", "--route", "default", "--yes", "--wait").code == 0);
    meanwhile(d);
}

/* What a queue holds goes with it, so it is empty here. What is sent next must wait for it. */
static void queue_deleted(drill *d)
{
    const char *queue = roll(d, 0, 1) ? d->consumer : textf("%s.01", d->consumer);
    allow_gaps(d);
    writers_pause(d->writers);
    await_keys(d, 0, KEYS);
    signal_consumers(d, process_freeze);
    server_do(d->f->broker_server, "ctl", "delete_queue", queue);
    writers_resume(d->writers);
    wait_until(is_parked_for(d, "unroutable"));
    signal_consumers(d, process_thaw);
    forbid_gaps(d);
    meanwhile(d);
}

const fault broker_faults[] = {
    FAULT(broker_restarted, BROKER, SLOW, ONE_NODE),
    FAULT(broker_crashed, BROKER, SLOW, ONE_NODE),
    FAULT(broker_frozen, BROKER, OFTEN, ONE_NODE),
    FAULT(node_lost, OPERATIONS, USUAL, THREE_NODES),
    FAULT(memory_alarm, BROKER, SLOW, ON_RABBITMQ | ONE_NODE),
    FAULT(queue_full, OPERATIONS, SLOW, ON_RABBITMQ | ONE_NODE),
    FAULT(queue_deleted, OPERATIONS, SLOW, ON_RABBITMQ | ONE_NODE),
    FAULT(message_too_large, OPERATIONS, SLOW, ON_KAFKA | ONE_NODE),
    {0},
};
