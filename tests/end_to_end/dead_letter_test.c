#include "ledger.h"

static const char *dead_letters(const ledger *l)
{
    return txbox_output(l->f, "dlq", "list", "--consumer", l->consumer, "--json");
}

/* Key "a" ends up with 1 applied, 13 dead, and 2 and 3 waiting. Both programs have restarted. */
static ledger hold_a_key(fixture *f)
{
    fixture_set(f, "TXBOX_RETRY_MAX_ATTEMPTS", "2");
    ledger l = ledger_create(f);
    sql(f->db, "ALTER TABLE entry ADD CONSTRAINT lucky CHECK (number <> 13)");
    test_process *relay = ledger_start_relay(&l), *consumer = ledger_start_consumer(&l);

    ledger_publish(&l, f->db, "a", 1);
    const char *unlucky = ledger_publish(&l, f->db, "a", 13);
    ledger_publish(&l, f->db, "a", 2);
    ledger_wait_for(&l, "a", "1");
    wait_until(*dead_letters(&l) != '\0');
    json_t *letter = parse_json(dead_letters(&l));
    assert_string_equal(json_string_value(json_object_get(letter, "id")), unlucky);

    assert_int_equal(process_stop(relay), 0);
    assert_int_equal(process_stop(consumer), 0);
    ledger_start_relay(&l);
    ledger_start_consumer(&l);
    ledger_publish(&l, f->db, "a", 3);
    ledger_publish(&l, f->db, "b", 1);
    ledger_wait_for(&l, "b", "1");
    wait_for_int(f->db, 2, "SELECT count(*) FROM txbox.parked WHERE state = 'waiting'");
    assert_string_equal(ledger_entries(&l, "a"), "1");
    return l;
}

static void a_dead_letter_holds_its_key_until_it_is_replayed(fixture *f)
{
    ledger l = hold_a_key(f);
    sql(f->db, "ALTER TABLE entry DROP CONSTRAINT lucky");
    txbox_output(f, "dlq", "replay", "--consumer", l.consumer, "--yes", "--wait");
    ledger_publish(&l, f->db, "a", 4);
    ledger_wait_for(&l, "a", "1 13 2 3 4");
    assert_string_equal(dead_letters(&l), "");
}

static void a_dead_letter_holds_its_key_until_it_is_discarded(fixture *f)
{
    ledger l = hold_a_key(f);
    sql(f->db, "ALTER TABLE entry DROP CONSTRAINT lucky");
    txbox_output(f, "dlq", "discard", "--consumer", l.consumer, "--yes");
    ledger_publish(&l, f->db, "a", 4);
    ledger_wait_for(&l, "a", "1 2 3 4");
    assert_string_equal(dead_letters(&l), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        broker_test(a_dead_letter_holds_its_key_until_it_is_replayed),
        broker_test(a_dead_letter_holds_its_key_until_it_is_discarded),
    };
    return run_fixture_tests(tests);
}
