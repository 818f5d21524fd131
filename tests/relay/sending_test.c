#include "flow.h"

static void a_message_arrives_whole(fixture *f)
{
    const char *topic = broker_new_topic(f->broker, 1);
    sql(f->db,
        "SELECT txbox.publish('%s', 'kéy', '\\x00ff01'::bytea, type => 'Paid', id => 'm-1', "
        "headers => '{\"traceparent\": \"00-ab\", \"empty\": \"\"}')",
        topic);
    test_process *relay = start_txbox(f, "relay");

    const test_message *message = broker_read(f->broker, topic);
    assert_string_equal(message->id, "m-1");
    assert_string_equal(message->key, "kéy");
    assert_string_equal(message->type, "Paid");
    assert_int_equal(message->size, 3);
    assert_memory_equal(message->body, "\x00\xff\x01", 3);
    assert_string_equal(message_header(message, "traceparent"), "00-ab");
    assert_string_equal(message_header(message, "empty"), "");
    assert_int_equal(process_stop(relay), 0);
}

static void each_message_of_a_page_has_its_own_headers(fixture *f)
{
    const char *topic = broker_new_topic(f->broker, 1);
    sql(f->db,
        "SELECT txbox.publish('%s', 'k', '', headers => jsonb_build_object('tenant', tenant)) "
        "FROM unnest(ARRAY['a', 'a', NULL, 'a', 'b']) tenant",
        topic);
    start_txbox(f, "relay");
    const char *seen = "";
    for (int i = 0; i < 5; i++) {
        const char *tenant = message_header(broker_read(f->broker, topic), "tenant");
        seen = textf("%s%s", seen, tenant != NULL ? tenant : "-");
    }
    assert_string_equal(seen, "aa-ab");
}

static void a_null_payload_is_a_tombstone(fixture *f)
{
    const char *topic = broker_new_topic(f->broker, 1);
    sql(f->db, "SELECT txbox.publish('%s', 'k', ''), txbox.publish('%s', 'k', NULL)", topic, topic);
    start_txbox(f, "relay");
    assert_string_equal(broker_read(f->broker, topic)->body, "");
    assert_null(broker_read(f->broker, topic)->body);
}

static void a_rolled_back_publish_never_arrives(fixture *f)
{
    flow *stream = flow_new(f, 1);
    start_txbox(f, "relay");
    sql(f->db, "BEGIN; SELECT txbox.publish('%s', 'k0', 'undone'); ROLLBACK", stream->topic);
    sql(f->db, "BEGIN; SAVEPOINT s; SELECT txbox.publish('%s', 'k0', 'undone'); ROLLBACK TO s",
        stream->topic);
    flow_publish(stream, f->db, 2);
    sql(f->db, "COMMIT");
    flow_expect_all(stream);
}

static void a_late_commit_is_not_missed_and_stalls_nobody(fixture *f)
{
    flow *late = flow_new(f, 3), *prompt = flow_new(f, 3);
    test_db *slow = db_connect(f->db->url);
    test_process *relay = start_txbox(f, "relay");
    sql(slow, "BEGIN");
    flow_publish(late, slow, 5000); /* more than a page */
    flow_publish(prompt, f->db, 100);
    flow_expect_all(prompt);

    assert_int_equal(process_stop(relay), 0);
    start_txbox(f, "relay");
    flow_publish(prompt, f->db, 100);
    flow_publish(late, slow, 10);
    flow_expect_all(prompt);
    sql(slow, "COMMIT");
    flow_expect_all(late);
}

static void a_key_keeps_its_order_when_the_older_transaction_publishes_second(fixture *f)
{
    flow *stream = flow_new(f, 1);
    test_db *older = db_connect(f->db->url);
    sql(older, "BEGIN; SELECT pg_current_xact_id()");
    flow_publish(stream, f->db, 1);
    flow_publish(stream, older, 1);
    sql(older, "COMMIT");
    start_txbox(f, "relay");
    flow_expect_all(stream);
}

static void nothing_is_lost_or_reordered_across_kills(fixture *f)
{
    flow *many = flow_new(f, 500), *hot = flow_new(f, 1);
    for (int round = 0; round < 3; round++) {
        flow_publish(many, f->db, 6000);
        flow_publish(hot, f->db, 200);
        test_process *relay = start_relay_on_short_lease(f, "r");
        flow_expect_first(many, many->published - 4000);
        process_kill(relay);
        sql(f->db, "UPDATE txbox.lease SET expires_at = now()");
    }
    start_relay(f, "r");
    flow_expect_all(many);
    flow_expect_all(hot);
}

static void a_clean_restart_sends_no_duplicates(fixture *f)
{
    flow *stream = flow_new(f, 10);
    for (int round = 0; round < 2; round++) {
        test_process *relay = start_txbox(f, "relay");
        flow_publish(stream, f->db, 100);
        flow_expect_all(stream);
        wait_until_passed(f);
        assert_int_equal(process_stop(relay), 0);
    }
    assert_int_equal(broker_count(f->broker, stream->topic), 200);
}

static void an_idle_relay_writes_only_its_lease(fixture *f)
{
    flow *stream = flow_new(f, 1);
    start_txbox(f, "relay");
    flow_publish(stream, f->db, 1);
    wait_until_passed(f);

    const char *versions = "SELECT concat((SELECT xmin FROM txbox.position), ' ', "
                           "(SELECT xmin FROM txbox.term), ' ', (SELECT xmin FROM txbox.route))";
    const char *before = sql_text(f->db, "%s", versions);
    for (int renewals = 0; renewals < 2; renewals++) {
        const char *expiry = sql_text(f->db, "SELECT expires_at FROM txbox.lease");
        wait_for_text(f->db, "t", "SELECT expires_at > '%s' FROM txbox.lease", expiry);
    }
    assert_string_equal(sql_text(f->db, "%s", versions), before);
}

static void saving_progress_waits_for_the_disk_only_if_it_parks(fixture *f)
{
    sql(f->db,
        "CREATE TABLE save (n serial, mode text);"
        "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN INSERT INTO save "
        "(mode) VALUES (current_setting('synchronous_commit')); RETURN NULL; END$$;"
        "CREATE TRIGGER note AFTER UPDATE ON txbox.position EXECUTE FUNCTION note()");
    flow *stream = flow_new(f, 1);
    start_txbox(f, "relay");
    flow_publish(stream, f->db, 1);
    wait_until_passed(f);
    assert_string_equal(sql_text(f->db, "SELECT mode FROM save ORDER BY n DESC"), "off");

    sql(f->db, "TRUNCATE save");
    flow_publish_for(stream, f->db, 1, "now() + interval '1 day'");
    wait_for_parked(f, "scheduled", 1);
    assert_string_equal(sql_text(f->db, "SELECT mode FROM save ORDER BY n"), "on");
}

static void the_databases_defaults_do_not_matter(fixture *f)
{
    sql(f->db,
        "ALTER DATABASE %1$s SET default_transaction_isolation = serializable;"
        "ALTER DATABASE %1$s SET search_path = ''; ALTER DATABASE %1$s SET timezone = 'Asia/Tokyo';"
        "ALTER DATABASE %1$s SET synchronous_commit = off",
        f->db->name);
    flow *stream = flow_new(f, 5);
    test_process *relay = start_txbox(f, "relay", "--relay-keep", "0s");
    flow_publish(stream, f->db, 50);
    flow_expect_all(stream);
    wait_for_int(f->db, 0, "SELECT count(*) FROM txbox.outbox");
    assert_lacks(process_log(relay), "outage");
}

static void cloudevents_use_the_brokers_header_names(fixture *f)
{
    const char *topic = broker_new_topic(f->broker, 1);
    const char *prefix = f->broker->is_kafka ? "ce_" : "cloudEvents_";
    sql(f->db,
        "SELECT txbox.publish('%s', 'k', '{}', type => 'Paid', id => 'e-1', headers => "
        "'{\"content-type\": \"application/json\", \"traceparent\": \"00-ab\"}');"
        "SELECT txbox.publish('%s', 'k', '', headers => '{\"%ssource\": \"/own\"}')",
        topic, topic, prefix);
    const char *time = sql_text(f->db, "SELECT to_char(min(published_at) AT TIME ZONE 'UTC', "
                                       "'YYYY-MM-DD\"T\"HH24:MI:SS.US\"Z\"') FROM txbox.outbox");
    start_txbox(f, "relay", "--route-default-cloudevents-source", "/shop");

    const test_message *event = broker_read(f->broker, topic);
    const char *const *expected =
        LIST("specversion", "1.0", "id", "e-1", "source", "/shop", "type", "Paid", "time", time,
             "partitionkey", "k", "traceparent", "00-ab");
    for (; *expected != NULL; expected += 2)
        assert_string_equal(message_header(event, textf("%s%s", prefix, expected[0])), expected[1]);
    assert_string_equal(f->broker->is_kafka ? message_header(event, "content-type")
                                            : event->content_type,
                        "application/json");
    assert_string_equal(event->body, "{}");

    event = broker_read(f->broker, topic);
    assert_string_equal(message_header(event, textf("%ssource", prefix)), "/own");
    assert_string_equal(message_header(event, textf("%stype", prefix)), topic);
}

static void metrics_count_what_was_sent(fixture *f)
{
    int port = fixture_serve_http(f);
    flow *stream = flow_new(f, 2);
    flow_publish(stream, f->db, 7);
    start_txbox(f, "relay");
    wait_until(http_get(port, "/readyz").status == 200);
    for (const char *const *line =
             LIST("txbox_relay_leader{route=\"default\"} 1",
                  "txbox_relay_messages_total{route=\"default\",outcome=\"published\"} 7",
                  "txbox_relay_messages_total{route=\"default\",outcome=\"dead\"} 0",
                  "txbox_relay_latency_seconds_count{route=\"default\"} 7",
                  "txbox_relay_backlog_messages{route=\"default\"} 0");
         *line != NULL; line++)
        http_wait_for_text(port, "/metrics", *line);
}

static void memory_does_not_follow_the_backlog(fixture *f)
{
    const char *topic = broker_new_topic(f->broker, 1);
    sql(f->db,
        "SELECT count(txbox.publish('%s', 'k' || n, payload)) "
        "FROM generate_series(1, 400) n, repeat('x', 500000) payload",
        topic);
    fixture_set(f, "ASAN_OPTIONS", "quarantine_size_mb=0");
    test_process *relay = start_txbox(f, "relay");
    wait_until_passed(f);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.parked"), 0);
    assert_in_range(process_peak_rss_bytes(relay), 0, 130 * 1024 * 1024); /* of 200 MB sent */
}

static void the_largest_payloads_take_the_memory_of_a_few(fixture *f)
{
    enum { MIB = 1024 * 1024 };
    const char *topic = unique_name("large");
    broker_create_topic(f->broker, topic, 1,
                        f->broker->is_kafka ? LIST("max.message.bytes", "20000000") : NULL);
    /* It repeats too seldom for a compressor to notice. */
    sql(f->db,
        "WITH noise AS (SELECT string_agg(sha512(int4send(n)), '') AS mib "
        "               FROM generate_series(1, 16384) n), "
        "large AS (SELECT string_agg(mib, '') AS payload FROM noise, generate_series(1, 16)) "
        "SELECT count(txbox.publish('%s', 'k' || n, payload)) FROM large, generate_series(1, 10) n",
        topic);
    fixture_set(f, "ASAN_OPTIONS", "quarantine_size_mb=0");
    test_process *relay = start_txbox(f, "relay");
    wait_until_passed(f);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.parked"), 0);
    assert_in_range(process_peak_rss_bytes(relay), 0, (64 + 4 * 16) * MIB);
}

/* Pages of small messages are read unmeasured, and the large ones come by surprise. */
static void large_messages_among_small_ones_keep_their_order(fixture *f)
{
    flow *stream = flow_new(f, 3);
    flow_publish(stream, f->db, 9000);
    sql(f->db, "UPDATE txbox.outbox SET headers = jsonb_build_object('filler', repeat('x', 30000)) "
               "WHERE seq IN (1, 2500, 2501, 4100, 9000)");
    start_relay(f, "r");
    flow_expect_all(stream);
    wait_until_passed(f);
    assert_int_equal(stream->repeats, 0);
}

static void it_needs_no_right_to_look_at_the_wal(fixture *f)
{
    sql(db_as_superuser(f->db), "REVOKE ALL ON FUNCTION pg_current_wal_insert_lsn FROM PUBLIC");
    flow *stream = flow_new(f, 3);
    flow_publish(stream, f->db, 10);
    start_relay(f, "r");
    flow_expect_all(stream);
    assert_true(sql_bool(f->db, "SELECT is_called FROM txbox.flush_mark"));
}

static void a_missing_schema_ends_start_up(fixture *f)
{
    run_result result = run_txbox(f, "relay");
    assert_int_equal(result.code, 4);
    assert_contains(result.err, "txbox migrate");
}

static void bad_settings_end_start_up(fixture *f)
{
    run_result result = run_txbox(f, "relay");
    assert_int_equal(result.code, 2);
    assert_contains(result.err, "broker.url is not set");

    fixture_set(f, "TXBOX_BROKER_URL", shared_rabbitmq_url());
    result = run_txbox(f, "relay", "--route-default-broker-url", "ftp://127.0.0.1");
    assert_int_equal(result.code, 2);
    assert_contains(result.err, "route default");

    result = run_txbox(f, "relay", "--route-defualt-broker-url", shared_rabbitmq_url());
    assert_int_equal(result.code, 2);
    assert_contains(result.err, "the nearest is default");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        broker_test(a_message_arrives_whole),
        broker_test(each_message_of_a_page_has_its_own_headers),
        kafka_test(a_null_payload_is_a_tombstone),
        broker_test(a_rolled_back_publish_never_arrives),
        broker_test(a_late_commit_is_not_missed_and_stalls_nobody),
        rabbitmq_test(a_key_keeps_its_order_when_the_older_transaction_publishes_second),
        broker_test(nothing_is_lost_or_reordered_across_kills),
        rabbitmq_test(a_clean_restart_sends_no_duplicates),
        rabbitmq_test(an_idle_relay_writes_only_its_lease),
        broker_test(saving_progress_waits_for_the_disk_only_if_it_parks),
        rabbitmq_test(the_databases_defaults_do_not_matter),
        broker_test(cloudevents_use_the_brokers_header_names),
        rabbitmq_test(metrics_count_what_was_sent),
        kafka_test(memory_does_not_follow_the_backlog),
        broker_test(the_largest_payloads_take_the_memory_of_a_few),
        kafka_test(large_messages_among_small_ones_keep_their_order),
        rabbitmq_test(it_needs_no_right_to_look_at_the_wal),
        test_with(a_missing_schema_ends_start_up, EMPTY_DATABASE | RABBITMQ),
        database_test(bad_settings_end_start_up),
    };
    return run_fixture_tests(tests);
}
