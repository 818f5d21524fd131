#include "ledger.h"

#define ENTRIES_OF_KEY                                                                            \
    "SELECT coalesce(string_agg(number::text, ' ' ORDER BY applied), '') FROM entry WHERE key = " \
    "'%s'"

static const char program[] = TXBOX_TEST_PROGRAMS "/end_to_end_ledger_program";

ledger ledger_create(fixture *f)
{
    /* No unique key: a message applied twice must show, not fail. */
    sql(f->db, "CREATE TABLE entry (applied bigserial, key text, number int)");
    return (ledger){f, broker_new_consumer_topic(f->broker, 4), broker_new_consumer(f->broker)};
}

test_process *ledger_start_relay(const ledger *l)
{
    /* A short lease, so that the next relay soon takes over from a killed one. */
    return start_txbox(l->f, "relay", "--relay-lease", "2s");
}

test_process *ledger_start_consumer(const ledger *l)
{
    return start_program(l->f, program, l->consumer, l->topic);
}

ledger ledger_run(fixture *f)
{
    ledger l = ledger_create(f);
    ledger_start_relay(&l);
    ledger_start_consumer(&l);
    return l;
}

const char *ledger_publish(const ledger *l, test_db *writer, const char *key, int number)
{
    return sql_text(writer, "SELECT txbox.publish(topic => '%s', key => '%s', payload => '%d')",
                    l->topic, key, number);
}

const char *ledger_entries(const ledger *l, const char *key)
{
    return sql_text(l->f->db, ENTRIES_OF_KEY, key);
}

void ledger_wait_for(const ledger *l, const char *key, const char *entries)
{
    wait_for_text(l->f->db, entries, ENTRIES_OF_KEY, key);
}
