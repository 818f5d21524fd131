/* Starting, stopping, pausing and watching a consumer. */
#include "scene.h"

static void assert_refused(run_result result, int code, const char *cause)
{
    assert_contains(result.err, cause);
    assert_int_equal(result.code, code);
}

static void start_up_ends_with_the_cause(fixture *f)
{
    fixture_set(f, "CONSUMER", "billing");
    fixture_set(f, "TOPIC", "orders");
    assert_refused(run_program(f, SCRIPT_PROGRAM), 1, "txbox migrate");
    assert_refused(run_program(f, SCRIPT_PROGRAM, "--wokers", "2"), 2, "workers");
    assert_refused(run_program(f, SCRIPT_PROGRAM, "--handler-mian-workers", "2"), 2, "main");
    assert_refused(run_program(f, SCRIPT_PROGRAM, "--message-id", "body"), 2, "header:NAME");
    assert_refused(run_program(f, SCRIPT_PROGRAM, "--dead-letter-topic", "orders"), 2, "reads");
    assert_contains(output_of(run_program(f, SCRIPT_PROGRAM, "--help")), "--retry-max-attempts");
    fixture_set(f, "OTHER_TOPIC", "orders");
    assert_refused(run_program(f, SCRIPT_PROGRAM), 2, "two handlers");
    fixture_set(f, "OTHER_TOPIC", "order lines");
    assert_refused(run_program(f, SCRIPT_PROGRAM), 2, "order lines");
}

static void a_database_outage_is_waited_out_and_spends_no_attempt(fixture *f)
{
    scene s = scene_set(f, 1);
    int port = fixture_serve_http(f);
    test_proxy *proxy = proxy_to(f->db->url);
    fixture_set(f, "TXBOX_DATABASE_URL", proxy->url);
    fixture_set(f, "TXBOX_RETRY_MAX_ATTEMPTS", "1");
    proxy_cut(proxy);
    test_process *consumer = start_program(f, SCRIPT_PROGRAM);
    wait_until(http_get(port, "/startupz").status == 503);
    proxy_resume(proxy);
    wait_until(http_get(port, "/readyz").status == 200);
    broker_wait_for_consumer(f->broker, s.consumer);

    scene_send(&s, 0, 600, 10, "query SELECT pg_sleep(0.002)");
    broker_flush(f->broker);
    wait_until(sql_int(f->db, "SELECT count(*) FROM applied") > 0);
    proxy_cut(proxy);
    scene_send(&s, 600, 100, 10, "");
    broker_flush(f->broker);
    wait_until(http_get(port, "/readyz").status == 503);
    assert_int_equal(http_get(port, "/livez").status, 200);
    proxy_resume(proxy);

    wait_for_applied(f->db, 700);
    assert_once_and_in_order(f->db, 700);
    wait_until(http_get(port, "/readyz").status == 200);
    assert_int_equal(process_stop(consumer), 0);
}

static void sigterm_finishes_and_acks_what_has_started(fixture *f)
{
    scene s = scene_set(f, 1);
    const char *gate = gate_new();
    test_process *consumer = scene_start(&s, "one");
    scene_publish(&s, .id = "1", .key = "a", .body = textf("await %s", gate));
    gate_wait_for_handler(gate);
    process_signal(consumer, SIGTERM);
    wait_for_text(f->db, "draining", "SELECT phase FROM txbox.instance");
    gate_open(gate);

    assert_int_equal(process_wait(consumer), 0);
    assert_string_equal(applied_ids(f->db), "1");
    wait_until(broker_backlog(f->broker, s.consumer, s.topic) == 0);
}

static void settings_and_pausing_take_effect_while_it_runs(fixture *f)
{
    scene s = scene_set(f, 1);
    test_process *consumer = scene_start(&s, "one");
    txbox_output(f, "config", "set", "handler.main.retry.max_attempts", "2");
    txbox_output(f, "pause", "--consumer", s.consumer);
    process_wait_for_log(consumer, "intake.paused");
    scene_publish(&s, .id = "1", .key = "a", .body = "retry 99");
    wait_until(broker_backlog(f->broker, s.consumer, s.topic) == 1);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.claim"), 0);

    txbox_output(f, "resume", "--consumer", s.consumer);
    wait_for_parked(f->db, "1:dead:2:retry");
}

static void a_full_parking_table_pauses_intake_visibly(fixture *f)
{
    scene s = scene_set(f, 1);
    int port = fixture_serve_http(f);
    fixture_set(f, "TXBOX_PARKING_MAX_SIZE", "1KiB");
    test_process *consumer = scene_start(&s, "one");
    scene_publish(&s, .id = "1", .key = "a", .body = textf("reject %2000s", ""));
    http_wait_for_text(port, "/metrics",
                       textf("txbox_consumer_paused{consumer=\"%s\"} 1", s.consumer));
    scene_publish(&s, .id = "2", .key = "b", .body = "");
    assert_contains(process_log(consumer), "parking.max_size");
    wait_until(strstr(txbox_output(f, "status", "--json"), "parking.max_size") != NULL);
    assert_string_equal(applied_ids(f->db), "");

    txbox_output(f, "dlq", "discard", "--consumer", s.consumer, "--yes");
    wait_for_applied(f->db, 1);
}

/* The stuck handler's messages are more than the consumer can hold in memory, or prefetch. */
static void a_stuck_handler_takes_neither_workers_nor_room_from_another(fixture *f)
{
    enum { STUCK = 9000 };
    scene s = scene_set(f, 1);
    const char *other = broker_new_consumer_topic(f->broker, 1);
    const char *gate = gate_new();
    fixture_set(f, "OTHER_TOPIC", other);
    fixture_set(f, "TXBOX_HANDLER_MAIN_WORKERS", "2");
    fixture_set(f, "TXBOX_ATTEMPT_TIMEOUT", "5m");
    scene_start(&s, "one");
    scene_send(&s, 0, STUCK, 100, textf("await %s", gate));
    broker_flush(f->broker);
    wait_until(sql_int(f->db, "SELECT count(*) FROM txbox.parked") > 0);
    broker_publish(f->broker, .topic = other, .id = "-1", .body = "");

    wait_for_text(f->db, "-1", "SELECT id FROM applied");
    assert_in_range(sql_int(f->db, "SELECT count(*) FROM pg_stat_activity WHERE datname = "
                                   "current_database() AND application_name LIKE 'txbox%%'"),
                    1, 8);
    gate_open(gate);
    wait_for_applied(f->db, STUCK + 1);
    assert_once_and_in_order(f->db, STUCK + 1);
}

static void outcomes_are_counted_and_logged_without_payloads(fixture *f)
{
    scene s = scene_set(f, 1);
    int port = fixture_serve_http(f);
    test_process *consumer = scene_start(&s, "one");
    scene_publish(&s, .id = "1", .body = "retry 1");
    wait_for_applied(f->db, 1); /* or either of the next two could claim the id */
    scene_publish(&s, .id = "1", .body = "retry 1");
    scene_publish(&s, .id = "1", .body = "other bytes");
    scene_publish(&s, .id = "2", .key = "a", .body = "exec SELECT 'secret'::int");
    scene_publish(&s, .id = "3", .key = "a", .body = "");
    for (const char *const *count =
             LIST("applied\"} 1", "duplicate\"} 1", "conflict\"} 1", "retried\"} 1", "dead\"} 2",
                  "waiting\"} 1", "degraded\"} 0");
         *count != NULL; count++)
        http_wait_for_text(port, "/metrics", textf("outcome=\"%s\n", *count));
    assert_contains(process_log(consumer), "message.retry");
    assert_contains(process_log(consumer), "attempt=1 time_left_ms=");
    assert_contains(process_log(consumer), "22P02");
    assert_lacks(process_log(consumer), "secret");
}

static void dead_letters_are_forwarded_once_their_topic_exists(fixture *f)
{
    scene s = scene_set(f, 1);
    const char *target = unique_name("dead");
    fixture_set(f, "TXBOX_DEAD_LETTER_TOPIC", target);
    test_process *consumer = scene_start(&s, "one");
    scene_publish(&s, .id = "1", .key = "a", .body = "reject no\0\xff", .size = 11,
                  .headers = LIST("tenant", "acme"));
    process_wait_for_log(consumer, "forward.blocked");
    broker_create_topic(f->broker, target, 1, NULL);

    const test_message *copy = broker_read(f->broker, target);
    assert_int_equal(copy->size, 11);
    assert_memory_equal(copy->body, "reject no\0\xff", 11);
    assert_string_equal(copy->id, "1");
    assert_string_equal(message_header(copy, "tenant"), "acme");
    assert_string_equal(message_header(copy, "txbox-topic"), s.topic);
    assert_string_equal(message_header(copy, "txbox-reason"), "rejected");
    wait_for_int(f->db, 1, "SELECT count(*) FROM txbox.parked WHERE forward_at IS NULL");
}

static void claims_expire_only_while_the_consumer_keeps_up(fixture *f)
{
    scene s = scene_set(f, 1);
    fixture_set(f, "TXBOX_CLAIM_RETENTION", "1s");
    test_process *consumer = scene_start(&s, "one");
    scene_publish(&s, .id = "1", .body = "");
    wait_for_applied(f->db, 1);
    wait_for_int(f->db, 0, "SELECT count(*) FROM txbox.claim");

    txbox_output(f, "pause", "--consumer", s.consumer);
    process_wait_for_log(consumer, "intake.paused");
    wait_until(sql_bool(f->db, "SELECT behind_until > now() FROM txbox.consumer"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        test_with(start_up_ends_with_the_cause, EMPTY_DATABASE | RABBITMQ),
        broker_test(a_database_outage_is_waited_out_and_spends_no_attempt),
        broker_test(sigterm_finishes_and_acks_what_has_started),
        broker_test(settings_and_pausing_take_effect_while_it_runs),
        broker_test(a_full_parking_table_pauses_intake_visibly),
        broker_test(a_stuck_handler_takes_neither_workers_nor_room_from_another),
        rabbitmq_test(outcomes_are_counted_and_logged_without_payloads),
        broker_test(dead_letters_are_forwarded_once_their_topic_exists),
        rabbitmq_test(claims_expire_only_while_the_consumer_keeps_up),
    };
    return run_fixture_tests(tests);
}
