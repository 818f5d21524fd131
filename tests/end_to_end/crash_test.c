#include "ledger.h"

enum { MESSAGES = 100000, KEYS = 200, ROUNDS = 4, WRITERS = 2, PER_TRANSACTION = 50 };
enum { PER_ROUND = MESSAGES / ROUNDS, KEYS_PER_WRITER = KEYS / WRITERS };

/* Publishes one writer's share of a round in the background. Each writer has keys of its own, and
 * each key counts up from 0. */
static test_process *start_writer(const ledger *l, int writer, int round)
{
    int first = round * PER_ROUND / WRITERS, last = first + PER_ROUND / WRITERS - 1;
    const char *loop =
        textf("DO $$ BEGIN FOR n IN %d..%d LOOP"
              "  PERFORM txbox.publish(topic => '%s', key => '%d-' || n %% %d,"
              "                        payload => (n / %d)::text);"
              "  IF n %% %d = 0 THEN COMMIT; END IF; "
              "END LOOP; END $$",
              first, last, l->topic, writer, KEYS_PER_WRITER, KEYS_PER_WRITER, PER_TRANSACTION);
    return start_program(l->f, "psql", "--no-psqlrc", l->f->db->url, "--command", loop);
}

static int64_t applied(const ledger *l)
{
    return sql_int(l->f->db, "SELECT count(*) FROM entry");
}

static void every_message_is_applied_once_and_in_order_across_kills(fixture *f)
{
    ledger l = ledger_create(f);
    test_process *consumer = ledger_start_consumer(&l);
    broker_wait_for_consumer(f->broker, l.consumer);
    test_process *relay = ledger_start_relay(&l);
    int kills_in_mid_stream = 0;

    for (int round = 0; round < ROUNDS; round++) {
        test_process *writers[WRITERS];
        for (int i = 0; i < WRITERS; i++)
            writers[i] = start_writer(&l, i, round);
        wait_until(applied(&l) > round * PER_ROUND + PER_ROUND / 20);

        /* The relay, the consumer, and then twice both. */
        bool kill_relay = round != 1, kill_consumer = round != 0;
        if (kill_relay)
            process_kill(relay);
        if (kill_consumer)
            process_kill(consumer);
        kills_in_mid_stream += applied(&l) < (round + 1) * PER_ROUND;
        if (kill_relay)
            relay = ledger_start_relay(&l);
        if (kill_consumer)
            consumer = ledger_start_consumer(&l);
        for (int i = 0; i < WRITERS; i++)
            assert_int_equal(process_wait(writers[i]), 0);
    }

    /* A last message of each key comes after any duplicate of that key. */
    sql(f->db,
        "SELECT txbox.publish(topic => '%s', key => writer || '-' || n, payload => '%d') "
        "FROM generate_series(0, %d) writer, generate_series(0, %d) n",
        l.topic, MESSAGES / KEYS, WRITERS - 1, KEYS_PER_WRITER - 1);
    wait_for_int(f->db, KEYS, "SELECT count(*) FROM entry WHERE number = %d", MESSAGES / KEYS);
    assert_int_equal(process_stop(relay), 0);
    assert_int_equal(process_stop(consumer), 0);

    assert_true(kills_in_mid_stream > 0);
    assert_int_equal(applied(&l), MESSAGES + KEYS);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM (SELECT number, row_number() OVER ("
                                    "PARTITION BY key ORDER BY applied) - 1 AS due FROM entry) e "
                                    "WHERE number <> due"),
                     0);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.parked"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        broker_test(every_message_is_applied_once_and_in_order_across_kills),
    };
    return run_fixture_tests(tests);
}
