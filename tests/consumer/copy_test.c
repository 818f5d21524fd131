/* A database that was copied by logical replication, which leaves its sequences behind. */
#include "desk.h"

static test_server *start_publisher(fixture *f)
{
    test_server *server = server_start("postgres", LIST("--set", "wal_level=logical", "--set",
                                                        "wal_retrieve_retry_interval=10ms"));
    f->db = db_migrate(db_create(server->url));
    return server;
}

/* Makes `f->db` the copy, which goes on following. Returns the original. */
static test_db *replicate(fixture *f, const test_server *server)
{
    test_db *source = f->db, *publisher = db_as_superuser(source);
    f->db = db_create(server->url);
    db_copy(source, f->db, "--schema-only");
    sql(publisher, "CREATE PUBLICATION everything FOR ALL TABLES");
    /* Within one server, a subscription cannot make its own slot. */
    sql(publisher, "SELECT pg_create_logical_replication_slot('copy', 'pgoutput')");
    test_db *subscriber = db_as_superuser(f->db);
    sql(subscriber,
        "CREATE SUBSCRIPTION copy CONNECTION '%s' PUBLICATION everything WITH (create_slot = "
        "false)",
        source->superuser_url);
    wait_for_int(subscriber, 0,
                 "SELECT count(*) FROM pg_subscription_rel WHERE srsubstate NOT IN ('s', 'r')");
    return source;
}

static void switch_over(fixture *f)
{
    sql(db_as_superuser(f->db), "ALTER SUBSCRIPTION copy DISABLE");
}

static void operate(fixture *f, const char *action, const char *id)
{
    txbox_output(f, "dlq", action, "--consumer", "billing", "--id", id, "--yes");
}

static void use_role(fixture *f, const char *duty)
{
    const char *role = db_new_role(f->db);
    sql(f->db, "SELECT txbox.grant('%s', '%s')", role, duty);
    fixture_set(f, "TXBOX_DATABASE_URL", url_with_user(f->db->url, role));
}

static void a_copy_needs_no_repair_for_consumers_and_operators(fixture *f)
{
    test_server *server = start_publisher(f);
    desk *old = desk_open(f->db, NULL);
    desk_add(old, "replayed", NULL, "reject no");
    desk_add(old, "discarded", NULL, "reject no");
    desk_run(old);
    operate(f, "replay", "replayed");
    desk_retry_all(old, f->db);
    test_db *source = replicate(f, server);

    /* A look at the copy must not hide what it is sent afterwards. */
    txbox_output(f, "status");
    desk_add(old, "1", "a", "retry 1");
    desk_add(old, "2", "a", "");
    desk_run(old);
    wait_for_int(f->db, sql_int(source, "SELECT count(*) FROM txbox.parked"),
                 "SELECT count(*) FROM txbox.parked");
    switch_over(f);

    use_role(f, "operator");
    operate(f, "replay", "replayed");
    operate(f, "discard", "discarded");
    txbox_output(f, "route", "add", "archive", "--topics", "orders");

    desk *new = desk_open(f->db, NULL);
    desk_add(new, "3", "a", "");
    desk_run(new);
    desk_retry_all(new, f->db);
    assert_string_equal(applied_ids(f->db), "1,2,3");
}

/* As when a pooler is pointed at the copy. */
static void a_consumer_that_stays_connected_keeps_its_lines_in_order(fixture *f)
{
    desk *d = desk_open(f->db, NULL);
    sql(f->db, "SELECT setval('txbox.parked_number', 100)");
    desk_add(d, "1", "a", "retry 1");
    desk_run(d);
    sql(f->db, "SELECT setval('txbox.parked_number', 1, false)");
    desk_add(d, "2", "a", "");
    desk_run(d);
    desk_retry_all(d, f->db);
    assert_string_equal(applied_ids(f->db), "1,2");
}

static void the_repair_reaches_every_sequence_and_can_be_repeated(fixture *f)
{
    test_server *server = start_publisher(f);
    sql(f->db,
        "CREATE TABLE txbox.later (a int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, b serial);"
        "INSERT INTO txbox.later SELECT FROM generate_series(1, 5);"
        "SELECT txbox.publish(topic => 'orders', payload => 'before') FROM generate_series(1, 3)");
    txbox_output(f, "route", "add", "archive", "--topics", "orders");
    replicate(f, server);
    switch_over(f);
    sql(f->db, "SELECT txbox.publish(topic => 'orders', payload => 'between')");
    assert_contains(sql_error(f->db, "SELECT txbox.recover_positions()"), "repair_sequences");

    sql(f->db, "SELECT txbox.repair_sequences(); SELECT txbox.recover_positions();"
               "SELECT txbox.repair_sequences(); SELECT txbox.publish(topic => 'orders', payload "
               "=> 'after')");
    assert_string_equal(
        sql_text(f->db,
                 "SELECT string_agg(txbox.readable(payload), ' ' ORDER BY seq) FROM txbox.outbox"),
        "before before before between after");
    assert_string_equal(
        sql_text(f->db, "INSERT INTO txbox.later DEFAULT VALUES RETURNING a || ' ' || b"), "6 6");
    assert_int_equal(sql_int(f->db, "SELECT txbox.owner_id('consumer', 'new')"), 3);
}

static void every_sequence_is_known_to_the_repair_or_numbers_nothing(fixture *f)
{
    assert_string_equal(sql_text(f->db,
                                 "SELECT string_agg(relname, ' ' ORDER BY relname) FROM pg_class "
                                 "WHERE relnamespace = 'txbox'::regnamespace AND relkind = 'S' "
                                 "AND oid NOT IN (SELECT sequence FROM txbox.sequence_columns())"),
                        "collisions flush_mark outbox_head");
}

static void every_table_can_be_changed_in_a_publication(fixture *f)
{
    assert_null(sql_text(f->db, "SELECT string_agg(relname, ' ') FROM pg_class "
                                "WHERE relnamespace = 'txbox'::regnamespace AND relkind = 'r' "
                                "AND relpersistence = 'p' AND relreplident <> 'f' "
                                "AND pg_get_replica_identity_index(oid) IS NULL"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plain_test(a_copy_needs_no_repair_for_consumers_and_operators),
        database_test(a_consumer_that_stays_connected_keeps_its_lines_in_order),
        plain_test(the_repair_reaches_every_sequence_and_can_be_repeated),
        database_test(every_sequence_is_known_to_the_repair_or_numbers_nothing),
        database_test(every_table_can_be_changed_in_a_publication),
    };
    return run_fixture_tests(tests);
}
