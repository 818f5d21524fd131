/* A false gap stops a service. Nothing is lost here, so no consumer may find one. */
#include "core/broker/stamp.h"
#include "tests/gaps/scene.h"
#include "tests/rabbitmq/harness.h"

#include <txbox.h>

/* Two consumers of a topic, which learn in different ways of what was sent. */
enum { LOCAL, REMOTE, CONSUMERS };
typedef struct {
    scene scenes[CONSUMERS];
    test_process *consumers[CONSUMERS];
} audience;

static audience audience_of(fixture *f)
{
    scene local = scene_in_one_database(f), remote = local;
    remote.consumer = broker_new_consumer(f->broker);
    remote.own = db_create_migrated();
    scene_add_entries(remote.own);
    return (audience){{local, remote}};
}

static void start_consumers(audience *a)
{
    for (int i = 0; i < CONSUMERS; i++)
        a->consumers[i] = scene_start_consumer(&a->scenes[i], NULL);
}

/* Also shows that the streams go on. `others` is how many scene_publish() did not make. */
static void publish_and_expect(audience *a, int others)
{
    scene_publish(&a->scenes[LOCAL], SCENE_KEYS);
    for (int i = 0; i < CONSUMERS; i++)
        scene_expect(&a->scenes[i], a->scenes[LOCAL].published + others);
}

/* It waits until nothing is owed, after which no look can find a gap. */
static void expect_no_gap(const scene *s, test_process *consumer)
{
    wait_for_int(s->own, 0,
                 "SELECT count(*) FROM json_to_recordset('%s') "
                 "sent (origin bigint, topic text, stream int, confirmed bigint) "
                 "LEFT JOIN txbox.stream_position USING (origin, topic, stream) "
                 "WHERE (done @> txbox.numbers_through(confirmed)) IS NOT TRUE",
                 sql_text(s->producer, "SELECT json_agg(sent) FROM txbox.sent"));
    assert_int_equal(sql_int(s->own, "SELECT count(*) FROM txbox.gaps"), 0);
    assert_lacks(process_log(consumer), "gap.found");
}

static void expect_no_gaps(const audience *a)
{
    for (int i = 0; i < CONSUMERS; i++)
        expect_no_gap(&a->scenes[i], a->consumers[i]);
}

/* Too large for Kafka, and with a header that RabbitMQ reserves, as version 0.1 allowed. */
static void publish_refused(const scene *s, const char *key, const char *id)
{
    sql(s->producer,
        "SELECT txbox.publish('%s', '%s', string_agg(sha256(int4send(n)), ''), id => '%s') "
        "FROM generate_series(1, 1000) n;"
        "UPDATE txbox.outbox SET headers = '{\"CC\": \"x\"}' WHERE id = '%s'",
        s->topic, key, id, id);
}

static void wait_for_dead_letters(const scene *s, int count)
{
    wait_for_int(s->producer, count, "SELECT count(*) FROM txbox.parked WHERE state = 'dead'");
}

static void refusals_delays_rewinds_and_restarts_make_no_gap(fixture *f)
{
    audience a = audience_of(f);
    scene *s = &a.scenes[LOCAL];
    if (f->broker->is_kafka)
        kafka_configure_topic(f->broker, s->topic, LIST("max.message.bytes", "10000"));
    start_consumers(&a);
    test_process *relay = scene_start_relay(s);
    publish_and_expect(&a, 0);

    sql(f->db, "SELECT txbox.publish('%s', 'late', '1', deliver_at => now() + '1 s')", s->topic);
    publish_refused(s, "k1", "big");
    sql(f->db, "SELECT txbox.publish('%s', 'k1', '%d')", s->topic, ++s->published);
    wait_for_dead_letters(s, 1);
    txbox_output(f, "dlq", "replay", "--route", "default", "--id", "big", "--yes");
    wait_for_dead_letters(s, 1);
    txbox_output(f, "dlq", "discard", "--route", "default", "--id", "big", "--yes");
    txbox_output(f, "dlq", "purge", "--route", "default", "--id", "big", "--yes");
    publish_and_expect(&a, 1);

    process_kill(relay);
    scene_start_relay(s);
    publish_and_expect(&a, 1);

    sql(f->db, "UPDATE txbox.outbox SET headers = NULL, payload = '0', key = 'mended' "
               "WHERE id = 'big'"); /* or the rewind would hold its key again */
    txbox_output(f, "route", "rewind", "default", "--to", "start");
    scene_publish(s, SCENE_KEYS);
    expect_no_gaps(&a);
}

static void changes_of_routes_make_no_gap(fixture *f)
{
    audience a = audience_of(f);
    scene *s = &a.scenes[LOCAL];
    start_consumers(&a);
    scene_start_relay(s);
    publish_and_expect(&a, 0);

    txbox_output(f, "route", "add", "second", "--broker", "shared", "--from", "start");
    publish_and_expect(&a, 0);
    txbox_output(f, "route", "set", "default", "--topics", "other");
    publish_and_expect(&a, 0);
    txbox_output(f, "route", "set", "default", "--topics", "*");
    txbox_output(f, "route", "remove", "second");
    publish_and_expect(&a, 0);
    txbox_output(f, "route", "add", "second", "--broker", "shared");
    publish_and_expect(&a, 0);
    expect_no_gaps(&a);
}

/* Kafka does not say whose records are gone, but they cannot be of a route that was read out. */
static void a_removed_route_is_not_suspected_of_a_later_loss(fixture *f)
{
    scene s = scene_in_one_database(f);
    test_process *consumer = scene_start_consumer(&s, NULL);
    scene_start_relay(&s);
    scene_publish(&s, SCENE_KEYS);
    output_of(scene_txbox(&s, "route", "remove", "default"));
    scene_expect(&s, SCENE_KEYS);
    assert_int_equal(process_stop(consumer), 0);

    txbox_output(f, "route", "add", "default", "--broker", "shared");
    scene_publish(&s, SCENE_KEYS);
    scene_lose_backlog(&s);
    scene_start_consumer(&s, NULL);
    scene_expect(&s, s.published);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.gaps WHERE route IS NULL"), 0);
    scene_publish(&s, SCENE_KEYS);
    scene_expect(&s, s.published);
}

static void what_a_removed_route_sent_is_still_missed(fixture *f)
{
    scene s = scene_in_one_database(f);
    scene_add_bystander(&s);
    test_process *consumer = scene_start_consumer(&s, NULL);
    scene_start_relay(&s);
    scene_publish(&s, 1);
    scene_expect(&s, 1);
    assert_int_equal(process_stop(consumer), 0);
    scene_publish(&s, SCENE_KEYS);
    scene_lose_backlog(&s);
    output_of(scene_txbox(&s, "route", "remove", "default"));

    scene_start_consumer(&s, NULL);
    scene_wait_for_gaps(&s, "elsewhere");
}

/* With a key of its own, unless it is a copy. */
static void send_stamped(const scene *s, const test_message *original, const char *stamp)
{
    const char *id = unique_name("theirs");
    broker_publish(s->f->broker, .topic = s->topic, .key = original ? original->key : id, .id = id,
                   .body = original ? "1000" : "1", .headers = LIST(TXBOX_STAMP_HEADER, stamp),
                   .partition = original ? original->partition : 0, .to_partition = true);
}

static void other_origins_and_producers_make_no_gap(fixture *f)
{
    audience a = audience_of(f);
    scene *s = &a.scenes[LOCAL], other = *s;
    scene_add_bystander(s);
    start_consumers(&a);
    int others = 0;

    /* As version 0.1 sent them. */
    for (; others < SCENE_KEYS; others++)
        broker_publish(f->broker, .topic = s->topic, .key = textf("k%d", others),
                       .id = textf("old-%d", others), .body = "0");
    scene_start_relay(s);
    publish_and_expect(&a, others);

    other.producer = a.scenes[REMOTE].own;
    scene_start_relay(&other);
    sql(other.producer,
        "SELECT txbox.publish('%s', nullif('other' || n, 'other1'), '1') "
        "FROM generate_series(1, 100) n",
        s->topic);
    publish_and_expect(&a, others += 100);

    const test_message *original;
    do
        original = broker_read(f->broker, s->topic);
    while (message_header(original, TXBOX_STAMP_HEADER) == NULL || original->key == NULL);
    const char *stamp = message_header(original, TXBOX_STAMP_HEADER);
    for (const char *const *bad = LIST("", ".....", "\xff\xfe", "1.1.1.1.1.1", "-1.0.0.0.0.0",
                                       textf("%0300d", 1), textf("%s.", stamp), stamp);
         *bad != NULL; bad++, others++)
        send_stamped(s, NULL, *bad);
    publish_and_expect(&a, others);

    send_stamped(s, original, stamp);
    for (int i = 0; i < CONSUMERS; i++) {
        scene_expect(&a.scenes[i], s->published + others + 1);
        other.own = a.scenes[i].own;
        expect_no_gap(&other, a.consumers[i]);
    }
    expect_no_gaps(&a);
}

static txbox_outcome record(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)user;
    txbox_exec(tx, "INSERT INTO entry (key, number) VALUES ($1, $2)", txbox_message_key(msg),
               txbox_message_text(msg));
    return TXBOX_DONE;
}

/* NAME TOPIC TOPIC: takes one type of the first topic, and all of the second. */
static int run_choosy_consumer(int argc, char **argv)
{
    txbox_consumer *consumer = txbox_consumer_new(argv[1]);
    txbox_consumer_on_type(consumer, argv[2], "wanted", record, NULL);
    txbox_consumer_on(consumer, argv[3], record, NULL);
    return txbox_consumer_main(consumer, argc - 3, argv + 3);
}

/* The type is its key too. */
static void publish_typed(const scene *s, const char *type, const char *payload)
{
    sql(s->producer, "SELECT txbox.publish('%s', '%s', '%s', '%s')", s->topic, type, payload, type);
}

static void what_a_consumer_skips_parks_or_leaves_waiting_makes_no_gap(fixture *f)
{
    scene s = scene_in_one_database(f);
    const char *second = broker_new_consumer_topic(f->broker, 1);
    const char *forwarded = broker_new_topic(f->broker, 1);
    test_process *consumer = start_program(f, this_program(), s.consumer, s.topic, second,
                                           "--dead-letter-topic", forwarded);
    wait_for_int(f->db, 1, "SELECT count(*) FROM txbox.reader");
    scene_start_relay(&s);
    publish_typed(&s, "unwanted", "1");
    publish_typed(&s, "wanted", "2");
    publish_typed(&s, "wanted", "no number");
    publish_typed(&s, "wanted", "3");
    sql(f->db, "SELECT txbox.publish('%s', 'k', '4')", second);
    wait_for_dead_letters(&s, 1);
    wait_for_int(f->db, 1, "SELECT count(*) FROM txbox.parked WHERE reason = 'no_handler'");
    assert_null(message_header(broker_read(f->broker, forwarded), TXBOX_STAMP_HEADER));
    assert_lacks(txbox_output(f, "dlq", "export", "--consumer", s.consumer), TXBOX_STAMP_HEADER);
    expect_no_gap(&s, consumer);
    txbox_output(f, "dlq", "discard", "--consumer", s.consumer, "--topic", s.topic, "--yes");
    scene_expect(&s, 3);

    txbox_output(f, "pause", "--consumer", s.consumer);
    wait_for_int(f->db, 0, "SELECT count(*) FROM txbox.reader");
    publish_typed(&s, "wanted", "5");
    publish_typed(&s, "unwanted", "6");
    scene_wait_until_sent(&s);
    txbox_output(f, "resume", "--consumer", s.consumer);
    scene_expect(&s, 4);
    expect_no_gap(&s, consumer);
}

/* One instance has every queue, and is stuck behind a lock with a backlog that it is owed. */
static test_process *start_stuck_instance(scene *s, test_db *blocker)
{
    fixture_set(s->f, "TXBOX_RABBITMQ_PREFETCH", "10");
    test_process *active = scene_start_consumer(s, NULL);
    scene_start_relay(s);
    scene_publish(s, SCENE_KEYS);
    scene_expect(s, SCENE_KEYS);
    sql(blocker, "BEGIN; LOCK entry");
    scene_publish(s, 200);
    wait_until(sql_bool(s->own, "SELECT count(*) > 0 FROM txbox.stream_position "
                                "WHERE NOT txbox.numbers_through(promised) <@ done"));
    return active;
}

/* The other instance has had nothing to read for long, which says nothing of what it takes over. */
static void the_backlog_of_a_killed_instance_is_no_gap(fixture *f)
{
    scene s = scene_in_one_database(f);
    test_db *blocker = db_connect(s.own->url);
    test_process *active = start_stuck_instance(&s, blocker);
    const char *instance = sql_text(f->db, "SELECT instance FROM txbox.reader");
    test_process *standby = scene_start_consumer(&s, NULL);
    scene_wait_for_looks_for_gaps(&s, "max");

    process_kill(active);
    sql(f->db, "UPDATE txbox.reader SET expires_at = now() WHERE instance = %s", instance);
    wait_for_int(f->db, 1, "SELECT count(*) FROM txbox.reader");
    sql(blocker, "COMMIT");
    scene_expect(&s, s.published);
    expect_no_gap(&s, standby);
}

static void shards_that_change_hands_make_no_gap(fixture *f)
{
    scene s = scene_in_one_database(f);
    s.consumer = new_sharded_consumer(f);
    fixture_set(f, "TXBOX_RABBITMQ_SHARDS", "2");
    test_db *blocker = db_connect(s.own->url);
    test_process *first = start_stuck_instance(&s, blocker);
    test_process *second = scene_start_consumer(&s, LIST("--database-url", f->db->url));
    process_wait_for_log(first, "broker.shard_released");
    scene_wait_for_looks_for_gaps(&s, "max");

    /* The first can finish its share, while the second stays stuck. */
    sql(f->db, "SELECT pg_advisory_lock(1)");
    sql(blocker,
        "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
        "IF session_user <> '%s' THEN PERFORM pg_advisory_xact_lock_shared(1); END IF; "
        "RETURN NEW; END $$;"
        "CREATE TRIGGER stall BEFORE INSERT ON entry FOR EACH ROW EXECUTE FUNCTION stall(); COMMIT",
        sql_text(f->db, "SELECT role FROM txbox.grantee WHERE duty = 'consumer'"));
    scene_wait_for_looks_for_gaps(&s, "max");
    sql(f->db, "SELECT pg_advisory_unlock(1)");
    scene_expect(&s, s.published);
    expect_no_gap(&s, first);
    expect_no_gap(&s, second);
}

static int first_kept(fixture *f, const char *topic)
{
    return atoi(broker_read(broker_open(f->broker->url), topic)->body);
}

/* It also takes the last record that the consumers have read. */
static void compaction_makes_no_gap(fixture *f)
{
    audience a = audience_of(f);
    scene *s = &a.scenes[LOCAL];
    kafka_configure_topic(
        f->broker, s->topic,
        LIST("cleanup.policy", "compact", "segment.ms", "1", "min.cleanable.dirty.ratio", "0"));
    start_consumers(&a);
    scene_start_relay(s);
    publish_and_expect(&a, 0);
    for (int i = 0; i < CONSUMERS; i++)
        assert_int_equal(process_stop(a.consumers[i]), 0);
    for (int i = 0; i < 4; i++)
        scene_publish(s, SCENE_KEYS);
    wait_until(first_kept(f, s->topic) > 2 * SCENE_KEYS);

    start_consumers(&a);
    expect_no_gaps(&a);
    for (int i = 0; i < CONSUMERS; i++)
        assert_true(scene_entries(&a.scenes[i]) < s->published);
}

int main(int argc, char **argv)
{
    if (argc > 3)
        return run_choosy_consumer(argc, argv);
    const struct CMUnitTest tests[] = {
        broker_test(refusals_delays_rewinds_and_restarts_make_no_gap),
        broker_test(changes_of_routes_make_no_gap),
        kafka_test(a_removed_route_is_not_suspected_of_a_later_loss),
        broker_test(what_a_removed_route_sent_is_still_missed),
        broker_test(other_origins_and_producers_make_no_gap),
        broker_test(what_a_consumer_skips_parks_or_leaves_waiting_makes_no_gap),
        rabbitmq_test(the_backlog_of_a_killed_instance_is_no_gap),
        rabbitmq_test(shards_that_change_hands_make_no_gap),
        kafka_test(compaction_makes_no_gap),
    };
    return run_fixture_tests(tests);
}
