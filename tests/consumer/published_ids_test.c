/* A message that is handled again publishes under the same ids. */
#include "desk.h"

#define V7_ID "0194a1b2-c3d4-7e5f-8a6b-7c8d9e0f1a2b"

static const char *mood = "";

static txbox_outcome publish_three(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)msg, (void)user;
    static int runs;
    txbox_outgoing invoice = {"invoices", "k", txbox_text(textf("run %d", ++runs))};
    if (strcmp(mood, "with a warning") == 0)
        txbox_publish(tx, &(txbox_outgoing){.topic = "invoices", .type = "warning"});
    txbox_publish(tx, &invoice);
    txbox_publish(tx, &invoice);
    txbox_publish(tx, &(txbox_outgoing){.topic = "mail"});
    if (strcmp(mood, "flaky") == 0 && txbox_attempt(tx) == 1)
        return txbox_retry(tx, "not yet");
    return TXBOX_DONE;
}

static desk *open_publisher(fixture *f, const char *name)
{
    desk *d = desk_open_as(name, f->db, NULL);
    d->handle = publish_three;
    return d;
}

static const char *published_ids(fixture *f)
{
    return sql_text(f->db, "SELECT string_agg(id, ' ' ORDER BY seq) FROM txbox.outbox "
                           "WHERE type IS NULL");
}

/* As after a restore: nothing is remembered of an earlier run. */
static const char *ids_for(fixture *f, desk *d, txbox_message message)
{
    sql(f->db, "TRUNCATE txbox.outbox, txbox.claim");
    desk_add_message(d, message);
    desk_run(d);
    desk_retry_all(d, f->db);
    return published_ids(f);
}

static txbox_message order(const char *id, const char *payload)
{
    return (txbox_message){.id = txbox_bytes_of(id), .payload = txbox_bytes_of(payload)};
}

static void the_ids_are_the_same_whatever_else_differs_between_runs(fixture *f)
{
    desk *d = open_publisher(f, "billing");
    for (const char *const *id = LIST(V7_ID, "order-42"); *id != NULL; id++) {
        const char *first = ids_for(f, d, order(*id, ""));
        assert_int_equal(sql_int(f->db, "SELECT count(DISTINCT id::uuid) FROM txbox.outbox"), 3);

        txbox_message resent = order(*id, "");
        resent.published_at_us = 1700000000123456;
        assert_string_equal(ids_for(f, d, resent), first);
        for (const char *const *next = LIST("flaky", "with a warning", ""); *next != NULL; next++) {
            mood = *next;
            assert_string_equal(ids_for(f, d, order(*id, "")), first);
        }
    }
}

static void another_id_topic_or_consumer_gives_other_ids_and_a_rename_does_not(fixture *f)
{
    desk *d = open_publisher(f, "billing");
    const char *first = ids_for(f, d, order("1", ""));
    const char *one = sql_text(f->db, "SELECT min(id) FROM txbox.outbox");
    assert_lacks(ids_for(f, d, order("2", "")), one);
    txbox_message refund = order("1", "");
    refund.topic = txbox_bytes_of("refunds");
    sql(f->db, "TRUNCATE txbox.outbox");
    desk_add_message(d, refund);
    d->jobs[0]->handler = txbox_consumer_find_handler(
        d->consumer, &(txbox_message){.topic = txbox_bytes_of("orders")});
    desk_run(d);
    assert_lacks(published_ids(f), one);
    assert_lacks(ids_for(f, open_publisher(f, "search"), order("1", "")), one);

    sql(f->db,
        "UPDATE txbox.owner SET name = 'invoicing', first_name = name WHERE name = 'billing'");
    assert_string_equal(ids_for(f, open_publisher(f, "invoicing"), order("1", "")), first);
}

/* Other services have stored such ids. */
static void the_derivation_never_changes_and_keeps_the_time_of_the_incoming_id(fixture *f)
{
    desk *d = open_publisher(f, "billing");
    ids_for(f, d, order(V7_ID, ""));
    const char *id = sql_text(f->db, "SELECT id FROM txbox.outbox WHERE topic = 'mail'");
    assert_string_equal(id, "0194a1b2-c3d4-87bf-bb7d-52a5f8156a2f");
    assert_int_equal(count_occurrences(ids_for(f, d, order(id, "")), "0194a1b2-c3d4-"), 3);
}

static txbox_outcome publish_named(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)msg, (void)user;
    txbox_publish(tx, &(txbox_outgoing){.topic = "mail", .id = "mine"});
    return TXBOX_DONE;
}

static void an_id_that_the_handler_gives_is_kept(fixture *f)
{
    desk *d = open_publisher(f, "billing");
    d->handle = publish_named;
    assert_string_equal(ids_for(f, d, order("1", "")), "mine");
}

static void a_second_run_with_another_payload_is_a_duplicate_downstream(fixture *f)
{
    desk *middle = open_publisher(f, "billing");
    test_db *other = db_create_migrated();
    desk *downstream = desk_open(other, NULL);
    for (int run = 0; run < 2; run++) {
        ids_for(f, middle, order(V7_ID, ""));
        const char *first = "FROM txbox.outbox ORDER BY seq LIMIT 1";
        desk_add(downstream, sql_text(f->db, "SELECT id %s", first), "k",
                 sql_text(f->db, "SELECT convert_from(payload, 'UTF8') %s", first));
        desk_run(downstream);
    }
    assert_int_equal(sql_int(other, "SELECT count(*) FROM applied"), 1);
    assert_int_equal(sql_int(other, "SELECT count(*) FROM txbox.parked"), 0);
}

static void a_conflict_that_an_operator_lets_through_publishes_under_new_ids(fixture *f)
{
    desk *d = open_publisher(f, "billing");
    ids_for(f, d, order("1", "first"));
    desk_add(d, "1", NULL, "second");
    desk_run(d);
    txbox_output(f, "dlq", "replay", "--override", "--yes");
    sql(f->db, "UPDATE txbox.parked SET reason = 'retry'");
    desk_retry_all(d, f->db);
    assert_int_equal(sql_int(f->db, "SELECT count(DISTINCT id) FROM txbox.outbox"), 6);
}

static const char *statement;

static txbox_outcome run_statement(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)user;
    txbox_exec(tx, statement, msg->id.data);
    return TXBOX_DONE;
}

static const char *ids_in_groups_of(fixture *f, int size)
{
    enum { MESSAGES = 40 };
    sql(f->db, "TRUNCATE txbox.outbox, txbox.claim");
    desk *d = desk_open(f->db, NULL);
    d->handle = run_statement;
    for (int i = 1; i <= MESSAGES; i++) {
        desk_add(d, textf("%d", i), NULL, "");
        if (i % size == 0)
            desk_run(d);
    }
    assert_int_equal(sql_int(f->db, "SELECT count(DISTINCT id) FROM txbox.outbox"), MESSAGES);
    return sql_text(f->db, "SELECT string_agg(key || id, ' ' ORDER BY key) FROM txbox.outbox");
}

static void sql_and_triggers_derive_ids_however_the_messages_are_grouped(fixture *f)
{
    static const char *const ways[][2] = {
        {"CREATE TABLE shipped (id text)", "SELECT txbox.publish('mail', $1::text, '')"},
        {"CREATE FUNCTION tell(key text) RETURNS text RETURN txbox.publish('mail', key, '')",
         "SELECT tell($1)"},
        {"CREATE FUNCTION ship(key text) RETURNS text LANGUAGE sql AS 'SELECT TELL(key)'",
         "SELECT ship($1)"},
        {"DROP FUNCTION tell; CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS "
         "$$ BEGIN PERFORM txbox.publish('mail', NEW.id, ''); RETURN NULL; END $$; "
         "CREATE CONSTRAINT TRIGGER tell AFTER INSERT ON shipped INITIALLY DEFERRED "
         "FOR EACH ROW EXECUTE FUNCTION tell()",
         "INSERT INTO shipped VALUES ($1)"},
    };
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        sql(f->db, "%s", ways[i][0]);
        statement = ways[i][1];
        const char *alone = ids_in_groups_of(f, 1);
        assert_string_equal(ids_in_groups_of(f, 4), alone);
        assert_string_equal(ids_in_groups_of(f, 40), alone);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        database_test(the_ids_are_the_same_whatever_else_differs_between_runs),
        database_test(another_id_topic_or_consumer_gives_other_ids_and_a_rename_does_not),
        database_test(the_derivation_never_changes_and_keeps_the_time_of_the_incoming_id),
        database_test(sql_and_triggers_derive_ids_however_the_messages_are_grouped),
        database_test(an_id_that_the_handler_gives_is_kept),
        database_test(a_second_run_with_another_payload_is_a_duplicate_downstream),
        database_test(a_conflict_that_an_operator_lets_through_publishes_under_new_ids),
    };
    return run_fixture_tests(tests);
}
