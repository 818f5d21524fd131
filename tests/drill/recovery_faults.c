/* The consumer's database goes back in time, or the broker loses what it had confirmed. */
#include "fault.h"

enum { PARTITIONS_MAX = 12, LAG_PER_KEY = 4, WAVE = 1000 };

static void for_each_consumer(drill *d, void (*action)(test_proxy *))
{
    for (int i = 0; i < PAIR; i++)
        action(actor_of(d, CONSUMER, i)->to_database);
}

static void await_relay(drill *d)
{
    wait_for_int(d->f->db, 0, "SELECT backlog FROM txbox.routes");
}

static void write_backlog(drill *d, const char *type)
{
    sql(d->f->db, "SELECT write('%s', 0, %d, %d, '%s')", d->topic, BUSY_KEYS, LAG_PER_KEY, type);
    await_relay(d);
}

/* The writers rest, since a restore that loses their commits is beyond the promises. */
static void begin_lag(drill *d, const char *type)
{
    allow_gaps(d);
    for_each_consumer(d, proxy_cut);
    writers_pause(d->writers);
    write_backlog(d, type);
}

static void catch_up_and_crash(drill *d)
{
    for_each_consumer(d, proxy_resume);
    wait_for_int(d->f->db, 0,
                 "SELECT count(*) FROM (SELECT id FROM written EXCEPT "
                 "SELECT id FROM applied) unapplied");
    server_do(d->f->db_server, "crash");
}

static void go_on(drill *d)
{
    writers_resume(d->writers);
    meanwhile(d);
    forbid_gaps(d);
}

static void restore_an_older_dump(drill *d, const char *type)
{
    begin_lag(d, type);
    test_server *copy = drill_copy_database(d);
    catch_up_and_crash(d);
    drill_move_to(d, copy);
}

static void older_dump_restored(drill *d)
{
    restore_an_older_dump(d, "ordinary");
    go_on(d);
}

static void lagging_standby_promoted(drill *d)
{
    test_server *standby = drill_start_postgres("--standby-of", d->f->db_server->dir);
    begin_lag(d, "ordinary");
    wait_for_text(db_connect(standby->url), "true",
                  "SELECT (pg_last_wal_replay_lsn() >= '%s')::text",
                  sql_text(d->f->db, "SELECT pg_current_wal_flush_lsn()"));
    server_do(standby, "stop");
    catch_up_and_crash(d);
    server_do(standby, "start");
    server_do(standby, "promote");
    drill_move_to(d, standby);
    go_on(d);
}

/* A further consumer, which only writes down what comes: see consumer_program.c. */
static test_process *start_follower(drill *d, const test_db *db, const char *name,
                                    const char *topic)
{
    fixture own = *d->f;
    fixture_set(&own, "TXBOX_DATABASE_URL", db->url);
    fixture_set(&own, "TXBOX_RABBITMQ_SHARDS", "1");
    fixture_set(&own, "TXBOX_CLAIM_RETENTION", "1h");
    fixture_set(&own, "DRILL_FOLLOWS", "yes");
    return start_program(&own, CONSUMER_PROGRAM, name, topic);
}

static test_db *another_database(test_server **server)
{
    *server = drill_start_postgres(NULL, NULL);
    test_db *db = db_migrate(db_create((*server)->url));
    drill_create_tables(db);
    return db;
}

/* Its handler publishes for each message, once before the restore and once after. */
static void middle_service_restored(drill *d)
{
    test_server *server;
    test_db *downstream = another_database(&server);
    const char *topic = broker_new_topic(d->f->broker, 1),
               *name = broker_new_consumer(d->f->broker);
    test_process *follower = start_follower(d, downstream, name, topic);
    broker_wait_for_consumer(d->f->broker, name);
    sql(d->f->db, "DELETE FROM next_topic; INSERT INTO next_topic VALUES ('%s')", topic);

    begin_lag(d, "forwards");
    test_server *copy = drill_copy_database(d);
    for_each_consumer(d, proxy_resume);
    wait_for_int(downstream, BUSY_KEYS * LAG_PER_KEY, "SELECT count(*) FROM followed");
    catch_up_and_crash(d);
    drill_move_to(d, copy);
    writers_resume(d->writers);
    await_keys(d, 0, BUSY_KEYS);

    sql(d->f->db, "SELECT txbox.publish('%s', n::text, '', 'marker') FROM generate_series(0, %d) n",
        topic, BUSY_KEYS - 1);
    wait_for_int(downstream, BUSY_KEYS, "SELECT count(*) FROM followed WHERE type = 'marker'");
    assert_true(broker_count(d->f->broker, topic) >= 2 * BUSY_KEYS * LAG_PER_KEY);
    assert_int_equal(sql_int(downstream, "SELECT count(*) FROM followed WHERE type <> 'marker'"),
                     BUSY_KEYS * LAG_PER_KEY);
    stop_cleanly(follower);
    server_do(server, "crash");
    go_on(d);
}

/* Ids count up, and the last two digits are the key. */
static void publish_wave(drill *d, const char *topic, int wave)
{
    sql(d->f->db,
        "SELECT count(txbox.publish(topic => '%s', key => (n %% 100)::text, payload => '',"
        " id => n::text)) FROM generate_series(%d, %d) n",
        topic, wave * WAVE, (wave + 1) * WAVE - 1);
}

static void await_waves(test_db *db, int waves)
{
    wait_for_int(db, (int64_t)waves * WAVE, "SELECT count(*) FROM followed");
}

/* Kafka still has what the standby lacks. RabbitMQ does not, so an operator fills the gap. */
static void own_database_failed_over(drill *d)
{
    keep_outbox(d, true);
    test_server *primary;
    fixture own = *d->f;
    test_proxy *address = proxy_to(another_database(&primary)->url);
    own.db = db_connect(address->url);
    test_server *standby = drill_start_postgres("--standby-of", primary->dir);
    const char *topic = broker_new_consumer_topic(d->f->broker, 2),
               *name = broker_new_consumer(d->f->broker);
    test_process *follower = start_follower(d, own.db, name, topic);
    broker_wait_for_consumer(d->f->broker, name);

    publish_wave(d, topic, 0);
    await_waves(db_connect(url_with_port(address->url, url_port(standby->url))), 1);
    server_do(standby, "stop");
    publish_wave(d, topic, 1);
    await_waves(own.db, 2);
    wait_until(broker_backlog(d->f->broker, name, topic) == 0);
    server_do(primary, "crash");
    server_do(standby, "start");
    server_do(standby, "promote");
    proxy_redirect(address, url_port(standby->url));
    PQreset(own.db->conn);

    publish_wave(d, topic, 2);
    for (test_wait wait = wait_begin(WAIT_LIMIT_S);
         sql_int(own.db, "SELECT count(*) FROM followed") < 3 * WAVE;) {
        assert_true(wait_goes_on(&wait));
        if (!d->f->broker->is_kafka &&
            sql_bool(own.db, "SELECT EXISTS (SELECT FROM txbox.gaps WHERE state = 'elsewhere')"))
            run_txbox(&own, "gap", "fill", "--consumer", name, "--from", d->f->db->url);
    }
    stop_cleanly(follower);
    assert_int_equal(sql_int(own.db,
                             "SELECT count(*) FILTER (WHERE id::int / 100 <> nth - 1)"
                             " FROM (SELECT id, row_number() OVER (PARTITION BY id::int %% 100"
                             " ORDER BY place) AS nth FROM followed) ordered"),
                     0);
    server_do(standby, "crash");
    keep_outbox(d, false);
    meanwhile(d);
}

static void second_database_refused(drill *d)
{
    test_server *server;
    fixture own = *d->f;
    own.db = another_database(&server);
    run_result second = run_program(&own, CONSUMER_PROGRAM, d->consumer, d->topic);
    assert_int_not_equal(second.code, 0);
    assert_contains(second.err, d->f->db->name);
    server_do(server, "crash");
    meanwhile(d);
}

static void consumer_added_late(drill *d)
{
    keep_outbox(d, true);
    write_backlog(d, "ordinary");
    const char *name = broker_new_consumer(d->f->broker);
    sql(d->f->db, "TRUNCATE followed");
    test_process *follower = start_follower(d, d->f->db, name, d->topic);
    const char *last = sql_text(d->f->db, "SELECT max(seq) FROM txbox.outbox");
    const char *kept = textf("FROM txbox.outbox WHERE topic = '%s' AND seq <= %s", d->topic, last);
    wait_for_int(d->f->db, 0,
                 "SELECT count(*) FROM (SELECT id %s EXCEPT SELECT id FROM followed) lost", kept);
    stop_cleanly(follower);
    assert_int_equal(
        sql_int(d->f->db,
                "SELECT count(*) FILTER (WHERE seq <= before) FROM (SELECT seq, lag(seq) "
                "OVER (PARTITION BY key ORDER BY place) AS before FROM followed JOIN "
                "(SELECT id, key, seq %s) kept USING (id)) ordered",
                kept),
        0);
    txbox_output(d->f, "retire", name, "--forget", "--yes");
    if (!d->f->broker->is_kafka)
        server_do(d->f->broker_server, "ctl", "delete_queue", name);
    keep_outbox(d, false);
    meanwhile(d);
}

/* A paused consumer leaves the broker, so it has nothing of the backlog in memory. */
static void while_consumers_are_away(drill *d, void (*change)(drill *))
{
    txbox_output(d->f, "pause", "--consumer", d->consumer);
    wait_for_int(d->f->db, 0, "SELECT count(*) FROM txbox.reader WHERE expires_at > now()");
    write_backlog(d, "ordinary");
    change(d);
    txbox_output(d->f, "resume", "--consumer", d->consumer);
}

static void lose_backlog(drill *d, void (*lose)(drill *))
{
    allow_gaps(d);
    while_consumers_are_away(d, lose);
    meanwhile(d);
    forbid_gaps(d);
}

/* Another queue takes the topic, so the relay does not notice that this one is gone. */
static void delete_queue(drill *d)
{
    broker_create_topic(d->f->broker, d->topic, 1, NULL);
    server_do(d->f->broker_server, "ctl", "delete_queue",
              roll(d, 0, 1) ? d->consumer : textf("%s.01", d->consumer));
    write_backlog(d, "ordinary");
    broker_delete_topic(d->f->broker, d->topic);
}

static void full_queue_deleted(drill *d)
{
    lose_backlog(d, delete_queue);
}

static void delete_records(drill *d)
{
    for (int i = 0; i < d->partitions; i++)
        kafka_delete_records(d->f->broker, d->topic, i, -1);
}

static void retention_passed(drill *d)
{
    lose_backlog(d, delete_records);
}

static void recreate_topic(drill *d)
{
    broker_delete_topic(d->f->broker, d->topic);
    broker_create_topic(d->f->broker, d->topic, d->partitions = PARTITIONS, NULL);
    write_backlog(d, "ordinary");
}

static void topic_recreated(drill *d)
{
    if (roll(d, 0, 1)) {
        lose_backlog(d, recreate_topic);
        return;
    }
    allow_gaps(d);
    recreate_topic(d);
    meanwhile(d);
    forbid_gaps(d);
}

static void add_partitions(drill *d)
{
    if (d->partitions < PARTITIONS_MAX)
        kafka_grow_topic(d->f->broker, d->topic, d->partitions += 2);
    wait_until(
        (write_backlog(d, "ordinary"),
         sql_int(d->f->db,
                 "SELECT counts[cardinality(counts)] FROM txbox.partition_count WHERE topic = '%s'",
                 d->topic) == d->partitions));
}

static void partitions_added(drill *d)
{
    while_consumers_are_away(d, add_partitions);
    meanwhile(d);
}

static void route_rewound(drill *d)
{
    txbox_output(d->f, "route", "rewind", "default", "--to", "3s", "--topic", d->topic);
    meanwhile(d);
}

const fault recovery_faults[] = {
    FAULT(older_dump_restored, OPERATIONS, SLOW, ROOMY_DISK | ONE_NODE),
    FAULT(lagging_standby_promoted, OPERATIONS, SLOW, ROOMY_DISK | ONE_NODE),
    FAULT(middle_service_restored, OPERATIONS, SLOW, ROOMY_DISK | ONE_NODE),
    FAULT(own_database_failed_over, OPERATIONS, SLOW, ROOMY_DISK | ONE_NODE),
    FAULT(second_database_refused, OPERATIONS, SLOW),
    FAULT(consumer_added_late, OPERATIONS, SLOW, ON_RABBITMQ | ONE_NODE),
    FAULT(full_queue_deleted, OPERATIONS, SLOW, ON_RABBITMQ | ONE_NODE),
    FAULT(retention_passed, OPERATIONS, SLOW, ON_KAFKA | ONE_NODE),
    FAULT(topic_recreated, OPERATIONS, SLOW, ON_KAFKA | ONE_NODE),
    FAULT(partitions_added, OPERATIONS, SLOW, ON_KAFKA | ONE_NODE),
    FAULT(route_rewound, OPERATIONS, SLOW),
    {0},
};
