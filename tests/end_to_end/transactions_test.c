#include "ledger.h"

static void a_rolled_back_publish_never_arrives(fixture *f)
{
    ledger l = ledger_run(f);
    test_db *writer = db_connect(f->db->url);

    sql(writer, "BEGIN");
    ledger_publish(&l, writer, "a", 1);
    /* The relay reads past it while it is open. */
    ledger_publish(&l, f->db, "b", 1);
    ledger_wait_for(&l, "b", "1");
    sql(writer, "ROLLBACK");

    sql(writer, "BEGIN; SAVEPOINT undone");
    ledger_publish(&l, writer, "a", 2);
    sql(writer, "ROLLBACK TO undone");
    ledger_publish(&l, writer, "a", 3);
    sql(writer, "COMMIT");

    /* Either would have come before this one. */
    ledger_wait_for(&l, "a", "3");
}

static void a_late_commit_is_not_missed_and_stalls_nobody(fixture *f)
{
    ledger l = ledger_create(f);
    test_process *relay = ledger_start_relay(&l);
    ledger_start_consumer(&l);
    test_db *slow = db_connect(f->db->url);

    sql(slow, "BEGIN");
    ledger_publish(&l, slow, "slow", 1);
    ledger_publish(&l, f->db, "quick", 1);
    ledger_wait_for(&l, "quick", "1");

    /* What the relay saved must still have room for the open transaction. */
    assert_int_equal(process_stop(relay), 0);
    ledger_start_relay(&l);
    ledger_publish(&l, f->db, "quick", 2);
    ledger_wait_for(&l, "quick", "1 2");
    assert_string_equal(ledger_entries(&l, "slow"), "");

    sql(slow, "COMMIT");
    ledger_wait_for(&l, "slow", "1");
}

static void an_older_transaction_that_publishes_second_is_applied_second(fixture *f)
{
    ledger l = ledger_create(f);
    test_db *older = db_connect(f->db->url);
    sql(older, "BEGIN; SELECT pg_current_xact_id()");
    ledger_publish(&l, f->db, "a", 1);
    ledger_publish(&l, older, "a", 2);
    sql(older, "COMMIT");

    ledger_start_consumer(&l);
    ledger_start_relay(&l);
    ledger_wait_for(&l, "a", "1 2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        broker_test(a_rolled_back_publish_never_arrives),
        broker_test(a_late_commit_is_not_missed_and_stalls_nobody),
        broker_test(an_older_transaction_that_publishes_second_is_applied_second),
    };
    return run_fixture_tests(tests);
}
