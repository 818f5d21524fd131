/* Programs of two releases that run at the same time. */
#include "shop.h"

/* Publishes 1, 2, 3 and so on under one key, a transaction each, until its tally says to stop. */
static test_process *start_writer(const shop *s, const char *key)
{
    sql(s->db,
        "SET client_min_messages = warning;"
        "CREATE TABLE IF NOT EXISTS tally (key text, last int DEFAULT 0, goes_on boolean DEFAULT "
        "true);"
        "GRANT ALL ON tally TO PUBLIC; INSERT INTO tally VALUES ('%s')",
        key);
    const char *loop = textf(
        "DO $$ DECLARE n int; BEGIN LOOP"
        "  UPDATE tally SET last = last + 1 WHERE key = '%s' AND goes_on RETURNING last INTO n;"
        "  EXIT WHEN NOT FOUND;"
        "  PERFORM txbox.publish('%s', '%s', n::text, CASE WHEN n %% 10 = 0 THEN 'charge' END);"
        "  COMMIT; PERFORM pg_sleep(0.025); COMMIT;"
        "END LOOP; END $$",
        key, s->topic, key);
    return start_program(s->f, "psql", "-X", "-c", loop, s->writer->url);
}

/* Waits until all that the writer published is applied, once and in order. */
static void finish_writing(const shop *s, test_process *writer, const char *key)
{
    sql(s->db, "UPDATE tally SET goes_on = false WHERE key = '%s'", key);
    assert_int_equal(process_wait(writer), 0);
    shop_wait_for(s, key,
                  sql_text(s->db,
                           "SELECT string_agg(n::text, ' ' ORDER BY n) "
                           "FROM tally, generate_series(1, last) n WHERE key = '%s'",
                           key));
}

static void wait_for_more(const shop *s, const char *count_query)
{
    int64_t before = sql_int(s->db, "%s", count_query);
    wait_until(sql_int(s->db, "%s", count_query) > before + 20);
}

static void migrating_under_the_old_release_loses_doubles_and_reorders_nothing(fixture *f)
{
    const char *applied = "SELECT count(*) FROM entry", *written = "SELECT sum(last) FROM tally";
    release old = old_release(), new = new_release();
    shop s = shop_open(f, f->db, old);
    test_process *old_ledger = shop_start_ledger(&s, old), *old_relay = shop_start_relay(&s, old);
    test_process *writers[] = {start_writer(&s, "a"), start_writer(&s, "b")};
    wait_for_more(&s, applied);

    sql(s.writer, "BEGIN");
    shop_publish(&s, s.topic, "slow", 1, "");
    test_process *migrate = start_txbox(f, "migrate");
    process_wait_for_log(migrate, textf("pid %d", PQbackendPID(s.writer->conn)));
    wait_for_more(&s, applied);
    sql(s.writer, "COMMIT");
    assert_int_equal(process_wait(migrate), 0);
    wait_for_more(&s, written);

    /* The old relay is still there, and must make way. */
    test_process *relay = shop_start_relay(&s, new);
    process_wait_for_log(old_ledger, "outage.began");
    test_process *ledger = shop_start_ledger(&s, new);
    process_wait_for_log(ledger, "consumer.started");
    process_stop(old_ledger);
    wait_for_more(&s, applied);

    finish_writing(&s, writers[0], "a");
    finish_writing(&s, writers[1], "b");
    shop_wait_for(&s, "slow", "1");
    process_stop(old_relay);
    assert_int_equal(process_stop(relay), 0);
    assert_int_equal(process_stop(ledger), 0);
    assert_int_equal(sql_int(f->db, "%s", applied), sql_int(f->db, "%s", written) + 1);
    assert_int_equal(sql_int(f->db, "SELECT max(attempt) FROM entry"), 1);
    assert_int_equal(count_occurrences(process_log(old_ledger), "charged ") +
                         count_occurrences(process_log(ledger), "charged "),
                     sql_int(f->db, "SELECT sum(last / 10) FROM tally"));
}

static void programs_go_on_while_their_code_is_replaced(fixture *f)
{
    release new = new_release();
    shop s = shop_open(f, f->db, new);
    shop_start_ledger(&s, new);
    shop_start_relay(&s, new);
    test_process *writer = start_writer(&s, "a");
    wait_for_more(&s, "SELECT count(*) FROM entry");

    sql(f->db, "UPDATE txbox.code SET digest = 1");
    assert_contains(run_txbox(f, "migrate").err, "is now at version");
    wait_for_more(&s, "SELECT count(*) FROM entry");
    finish_writing(&s, writer, "a");
    assert_int_equal(sql_int(f->db, "SELECT max(attempt) FROM entry"), 1);
}

static void send_to(const shop *from, const shop *to)
{
    const char *details = "type => 'greeting', headers => '{\"note\": \"h\xc3\xa9\"}'";
    for (const int *number = (int[]){1, 2, 1, 3, 0}; *number != 0; number++)
        shop_publish(from, to->topic, "k", *number, details);
    shop_wait_for(to, "k", "1 2 3");
    assert_string_equal(
        sql_text(to->db, "SELECT string_agg(DISTINCT type || ' ' || note, ',') FROM entry"),
        "greeting h\xc3\xa9");
    assert_int_equal(sql_int(to->db, "SELECT count(*) FROM txbox.parked"), 0);
}

static void services_on_the_two_releases_exchange_messages_both_ways(fixture *f)
{
    release old = old_release(), new = new_release();
    shop behind = shop_open(f, f->db, old);
    shop ahead = shop_open(f, db_create(shared_postgres_url()), new);
    shop_start_ledger(&behind, old);
    shop_start_ledger(&ahead, new);
    shop_start_relay(&behind, old);
    shop_start_relay(&ahead, new);
    send_to(&behind, &ahead);
    send_to(&ahead, &behind);
}

static void running_programs_stop_when_the_schema_becomes_too_new(fixture *f)
{
    release new = new_release();
    shop s = shop_open(f, f->db, new);
    test_process *programs[] = {shop_start_ledger(&s, new), shop_start_relay(&s, new)};
    sql(f->db, "INSERT INTO txbox.migration VALUES (9998, 'harmless')");
    shop_publish(&s, s.topic, "k", 1, "");
    shop_wait_for(&s, "k", "1");

    sql(f->db, "BEGIN; LOCK txbox.migration;"
               "INSERT INTO txbox.migration VALUES (9999, 'breaking', true); COMMIT");
    broker_publish(f->broker, .topic = s.topic, .key = "k", .id = "k-2", .body = "2");
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(process_wait(programs[i]), i == 0 ? 1 : 4);
        assert_contains(process_log(programs[i]), "version 9999, too new for this program");
    }
    shop_wait_for(&s, "k", "1");
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.parked"), 0);
    wait_until(broker_backlog(f->broker, s.consumer, s.topic) >= 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        on_both_brokers(migrating_under_the_old_release_loses_doubles_and_reorders_nothing,
                        EMPTY_DATABASE),
        on_both_brokers(services_on_the_two_releases_exchange_messages_both_ways, EMPTY_DATABASE),
        on_both_brokers(running_programs_stop_when_the_schema_becomes_too_new, EMPTY_DATABASE),
        test_with(programs_go_on_while_their_code_is_replaced, EMPTY_DATABASE | RABBITMQ),
    };
    return run_fixture_tests(tests);
}
