#include "shop.h"

release old_release(void)
{
    const char *script = TXBOX_SOURCE_DIR "/tests/upgrade/build_old_release.sh";
    const char *folder = output_of(process_run(LIST(script), NULL, NULL));
    folder = test_copy(folder, strcspn(folder, "\n"));
    return (release){textf("%s/txbox", folder), textf("%s/ledger", folder)};
}

release new_release(void)
{
    return (release){TXBOX_PROGRAM, TXBOX_TEST_PROGRAMS "/upgrade_ledger_program"};
}

static const char *url_of_new_role(const shop *s, release with, const char *duty)
{
    const char *role = db_new_role(s->db);
    as_owner(s, with, "grant", role, "--as", duty);
    return url_with_user(s->db->url, role);
}

shop shop_open(fixture *f, test_db *db, release with)
{
    shop s = {.f = f, .db = db};
    as_owner(&s, with, "migrate");
    s.writer = db_connect(url_of_new_role(&s, with, "writer"));
    s.relay_url = url_of_new_role(&s, with, "relay");
    s.consumer_url = url_of_new_role(&s, with, "consumer");
    s.operator_url = url_of_new_role(&s, with, "operator");
    sql(db, "CREATE TABLE entry (place bigint GENERATED ALWAYS AS IDENTITY, key text, number int,"
            "                    attempt int, type text, note text, reply text);"
            "GRANT INSERT ON entry TO PUBLIC");
    if (f->broker != NULL) {
        s.topic = broker_new_consumer_topic(f->broker, 2);
        s.consumer = broker_new_consumer(f->broker);
    }
    return s;
}

test_process *shop_start_relay(const shop *s, release with)
{
    return start_program(s->f, with.txbox, "relay", "--database-url", s->relay_url);
}

test_process *shop_start_ledger(const shop *s, release with)
{
    fixture_set(s->f, "LEDGER_CONSUMER", s->consumer);
    fixture_set(s->f, "LEDGER_TOPIC", s->topic);
    test_process *ledger = start_program(s->f, with.ledger, "--database-url", s->consumer_url);
    broker_wait_for_consumer(s->f->broker, s->consumer);
    return ledger;
}

void shop_publish(const shop *s, const char *topic, const char *key, int number, const char *more)
{
    sql(s->writer,
        "SELECT txbox.publish(topic => '%s', key => '%s', payload => '%d', "
        "id => '%s-%d'%s%s)",
        topic, key, number, key, number, *more ? ", " : "", more);
}

void shop_wait_for(const shop *s, const char *key, const char *numbers)
{
    wait_for_text(s->db, numbers,
                  "SELECT coalesce(string_agg(number::text, ' ' ORDER BY place), '') FROM entry "
                  "WHERE key = '%s'",
                  key);
}
