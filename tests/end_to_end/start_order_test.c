#include "ledger.h"

static void the_relay_may_start_before_the_consumer_has_ever_run(fixture *f)
{
    ledger l = ledger_create(f);
    const char *watched = broker_new_topic(f->broker, 1);
    ledger_start_relay(&l);
    ledger_publish(&l, f->db, "a", 1);
    ledger_publish(&l, f->db, "a", 2);
    /* Once this is through, the relay has tried the two before it. */
    sql(f->db, "SELECT txbox.publish(topic => '%s', payload => 'marker')", watched);
    broker_read(f->broker, watched);

    ledger_start_consumer(&l);
    ledger_publish(&l, f->db, "a", 3);
    ledger_wait_for(&l, "a", "1 2 3");
}

static void the_consumer_may_start_before_the_relay_and_the_topic(fixture *f)
{
    ledger l = ledger_create(f);
    l.topic = unique_name("later");
    test_process *consumer = ledger_start_consumer(&l);
    process_wait_for_log(consumer, "\n");
    broker_wait_for_consumer(f->broker, l.consumer);
    ledger_publish(&l, f->db, "a", 1);
    ledger_start_relay(&l);
    if (f->broker->is_kafka) {
        wait_for_int(f->db, 1, "SELECT count(*) FROM txbox.parked");
        broker_create_topic(f->broker, l.topic, 4, NULL);
    }
    ledger_publish(&l, f->db, "a", 2);
    ledger_wait_for(&l, "a", "1 2");
}

/* Starts both programs with no server up, and then the servers in the order given. */
static void start_servers_last(const ledger *l, const char *key, test_server *first,
                               test_server *second)
{
    ledger_publish(l, l->f->db, key, 1);
    server_do(first, "stop");
    server_do(second, "stop");
    test_process *relay = ledger_start_relay(l), *consumer = ledger_start_consumer(l);
    process_wait_for_log(relay, "\n");
    process_wait_for_log(consumer, "\n");
    server_do(first, "start");
    server_do(second, "start");

    ledger_publish(l, l->f->db, key, 2);
    ledger_wait_for(l, key, "1 2");
    assert_int_equal(process_stop(relay), 0);
    assert_int_equal(process_stop(consumer), 0);
}

static void either_server_may_start_last(fixture *f)
{
    ledger l = ledger_create(f);
    start_servers_last(&l, "a", f->db_server, f->broker_server);
    start_servers_last(&l, "b", f->broker_server, f->db_server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        broker_test(the_relay_may_start_before_the_consumer_has_ever_run),
        broker_test(the_consumer_may_start_before_the_relay_and_the_topic),
        on_both_brokers(either_server_may_start_last, PRIVATE_DATABASE | PRIVATE_BROKER),
    };
    return run_fixture_tests(tests);
}
