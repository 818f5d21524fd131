/* The whole path with one role for each duty, all through PgBouncer in transaction mode. */
#include "tests/outbox/roles.h"

typedef struct {
    const char *name, *topic, *follow_up; /* the consumer's */
    test_db *writer;
    test_process *relay, *consumer;
} shop;

static const char *pooled_as(fixture *f, const test_server *pooler, const char *duty)
{
    return url_with_hosts(url_as(f, duty), url_hosts(pooler->url));
}

/* Leaves the fixture's programs to run as the operator. */
static shop open_shop(fixture *f)
{
    test_server *pooler = server_start("pgbouncer", LIST("--in-front-of", shared_postgres_url()));
    shop s = {.name = broker_new_consumer(f->broker),
              .topic = broker_new_consumer_topic(f->broker, 2),
              .follow_up = broker_new_topic(f->broker, 1),
              .writer = db_connect(pooled_as(f, pooler, "writer"))};

    const char *consumer_url = pooled_as(f, pooler, "consumer");
    sql(f->db,
        "CREATE TABLE ledger (place int GENERATED ALWAYS AS IDENTITY, key text, "
        "entry text CONSTRAINT picky CHECK (entry <> 'odd')); GRANT INSERT ON ledger TO %s",
        PQuser(db_connect(consumer_url)->conn));
    fixture_set(f, "TXBOX_DATABASE_URL", consumer_url);
    fixture_set(f, "TXBOX_RETRY_MAX_ATTEMPTS", "2");
    const char *program = TXBOX_TEST_PROGRAMS "/outbox_ledger_program";
    s.consumer = start_program(f, program, s.name, s.topic, s.follow_up);
    broker_wait_for_consumer(f->broker, s.name);

    fixture_set(f, "TXBOX_DATABASE_URL", pooled_as(f, pooler, "relay"));
    s.relay = start_txbox(f, "relay", "--relay-keep", "0s");
    fixture_set(f, "TXBOX_DATABASE_URL", pooled_as(f, pooler, "operator"));
    return s;
}

static const char *publish(const shop *s, const char *key, const char *entry)
{
    return sql_text(s->writer, "SELECT txbox.publish('%s', '%s', '%s')", s->topic, key, entry);
}

static void wait_for_ledger(fixture *f, const char *entries)
{
    wait_for_text(f->db, entries,
                  "SELECT string_agg(key || ':' || entry, ' ' ORDER BY key, place) FROM ledger");
}

static void close_shop(const shop *s)
{
    assert_int_equal(process_stop(s->consumer), 0);
    assert_int_equal(process_stop(s->relay), 0);
    assert_lacks(process_log(s->consumer), "permission denied");
    assert_lacks(process_log(s->relay), "permission denied");
}

static void look_around(fixture *f, const char *dead_id)
{
    assert_contains(txbox_output(f, "dlq", "list", "--json"), dead_id);
    assert_contains(txbox_output(f, "dlq", "show", dead_id), "picky");
    assert_contains(txbox_output(f, "dlq", "export"), dead_id);
    assert_contains(txbox_output(f, "trace", dead_id), "dead");
    assert_contains(run_txbox(f, "status", "--json").out, "default");
    run_result doctor = run_txbox(f, "doctor");
    assert_lacks(textf("%s%s", doctor.out, doctor.err), "permission denied");
    txbox_output(f, "dlq", "summary");
    txbox_output(f, "dlq", "keys");
}

static void four_roles_publish_relay_retry_and_replay(fixture *f)
{
    shop s = open_shop(f);
    publish(&s, "flaky", "1");
    publish(&s, "flaky", "2");
    const char *dead_id = publish(&s, "held", "odd");
    publish(&s, "held", "next");
    sql(s.writer, "SELECT txbox.publish('%s', 'late', '1', deliver_at => now() + '200 ms')",
        s.topic);
    wait_for_ledger(f, "flaky:1 flaky:2 late:1");
    wait_for_int(f->db, 1, "SELECT count(*) FROM txbox.parked WHERE state = 'dead'");
    look_around(f, dead_id);

    sql(f->db, "ALTER TABLE ledger DROP CONSTRAINT picky");
    txbox_output(f, "dlq", "replay", "--consumer", s.name, "--yes", "--wait");
    wait_for_ledger(f, "flaky:1 flaky:2 held:odd held:next late:1");
    wait_until(broker_count(f->broker, s.follow_up) >= 5);
    wait_for_int(f->db, 0, "SELECT count(*) FROM txbox.outbox");
    close_shop(&s);
}

static void an_operator_can_make_every_change(fixture *f)
{
    shop s = open_shop(f);
    const char *id = publish(&s, "a", "odd");
    wait_for_int(f->db, 1, "SELECT count(*) FROM txbox.parked WHERE state = 'dead'");
    const char *exported = scratch_file("letters", txbox_output(f, "dlq", "export"));
    txbox_output(f, "dlq", "discard", id, "--yes", "--why", "test");
    txbox_output(f, "dlq", "restore", id, "--yes");
    txbox_output(f, "dlq", "discard", id, "--yes", "--why", "test");
    txbox_output(f, "dlq", "purge", id, "--yes");
    txbox_output(f, "dlq", "import", exported);
    txbox_output(f, "dlq", "edit", id, "--payload", scratch_file("payload", "even"));
    txbox_output(f, "dlq", "replay", id, "--yes", "--wait");
    wait_for_ledger(f, "a:even");
    assert_contains(txbox_output(f, "dlq", "audit"), "edit");

    txbox_output(f, "config", "set", "retry.delay", "1s");
    txbox_output(f, "config", "rollback");
    txbox_output(f, "route", "add", "copy", "--topics", "other.*");
    txbox_output(f, "route", "pause", "copy");
    txbox_output(f, "route", "resume", "copy");
    txbox_output(f, "route", "rewind", "copy", "--to", "start");
    assert_contains(txbox_output(f, "route", "list"), "copy");
    txbox_output(f, "route", "remove", "copy", "--discard");
    close_shop(&s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        broker_test(four_roles_publish_relay_retry_and_replay),
        rabbitmq_test(an_operator_can_make_every_change),
    };
    return run_fixture_tests(tests);
}
