#include "core/store/schema.h"
#include "flow.h"

#include <glob.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

static test_process *start_standby(fixture *f, const char *name)
{
    test_process *standby = start_relay(f, name);
    wait_for_text(f->db, "up", "SELECT state FROM txbox.instances WHERE name = '%s'", name);
    return standby;
}

static void a_standby_takes_over_after_sigterm_without_waiting_for_the_lease(fixture *f)
{
    flow *stream = flow_new(f, 20);
    test_process *first = start_txbox(f, "relay", "--instance-name", "a", "--relay-lease", "5m");
    wait_for_leader(f, "a");
    test_process *second = start_standby(f, "b");
    flow_publish(stream, f->db, 200);
    wait_until_passed(f);
    assert_lacks(process_log(second), "route.leading");

    assert_int_equal(process_stop(first), 0);
    flow_publish(stream, f->db, 200);
    flow_expect_all(stream);
    wait_for_leader(f, "b");
    assert_int_equal(stream->repeats, 0);
}

static void a_standby_takes_over_after_a_crash(fixture *f)
{
    flow *stream = flow_new(f, 200);
    test_process *first = start_relay_on_short_lease(f, "a");
    wait_for_leader(f, "a");
    start_standby(f, "b");
    flow_publish(stream, f->db, 3000);
    process_kill(first);
    flow_publish(stream, f->db, 200);
    flow_expect_all(stream);
    wait_for_leader(f, "b");
}

static void a_frozen_leader_that_wakes_does_no_harm(fixture *f)
{
    flow *stream = flow_new(f, 50), *stuck = flow_on(f->broker, unique_name("later"), 5);
    test_process *first = start_txbox(f, "relay", "--instance-name", "a", "--relay-lease", "2s",
                                      "--relay-rate", "500/s");
    wait_for_leader(f, "a");
    flow_publish(stream, f->db, 300);
    flow_publish(stuck, f->db, 100);
    flow_publish(stream, f->db, 2000);
    flow_expect_first(stream, 200);
    process_freeze(first);

    start_txbox(f, "relay", "--instance-name", "b");
    flow_expect_all(stream);
    wait_until_passed(f);
    const char *state =
        "SELECT concat(prev, (SELECT count(*) FROM txbox.parked)) FROM txbox.position";
    const char *before = sql_text(f->db, "%s", state);

    process_thaw(first);
    process_wait_for_log(first, "route.standby");
    assert_int_equal(process_stop(first), 0);
    assert_string_equal(sql_text(f->db, "%s", state), before);
    wait_for_leader(f, "b");
    broker_create_topic(f->broker, stuck->topic, 1, NULL);
    flow_expect_all(stuck);
}

static const char *begin_term_as_another_relay(fixture *f)
{
    const char *relay = sql_text(f->db, "SELECT gen_random_uuid()");
    assert_true(sql_bool(
        f->db,
        "SELECT txbox.hold_lease(%d, id, '%s', 'old', 0, false, false, false) FROM txbox.route",
        txbox_schema_version(), relay));
    return sql_text(f->db, "SELECT token FROM txbox.route, txbox.begin_term(id, '%s')", relay);
}

static void a_past_leader_can_neither_write_nor_read(fixture *f)
{
    const char *old = begin_term_as_another_relay(f);
    sql(f->db, "SELECT txbox.fence(id, '%s') FROM txbox.route", old);
    begin_term_as_another_relay(f);
    assert_contains(sql_error(f->db, "SELECT txbox.fence(id, '%s') FROM txbox.route", old),
                    "TX001");
    assert_contains(
        sql_error(f->db, "SELECT txbox.open_batch(id, '%s', '1:1:', NULL) FROM txbox.route", old),
        "TX001");
}

static void a_leader_frozen_in_mid_write_loses_its_locks(fixture *f)
{
    test_db *frozen = db_connect(f->db->url);
    sql(frozen, "BEGIN; SELECT txbox.fence(id, '%s') FROM txbox.route",
        begin_term_as_another_relay(f));
    flow *stream = flow_new(f, 1);
    flow_publish(stream, f->db, 1);
    start_relay(f, "new");
    flow_expect_all(stream);
}

static void assert_renews_the_lease(fixture *f, const char *name)
{
    wait_for_text(f->db, name, "SELECT instance FROM txbox.lease");
    const char *since = sql_text(f->db, "SELECT now()");
    wait_for_text(f->db, name,
                  "SELECT instance FROM txbox.lease WHERE expires_at > '%s'::timestamptz + '4 s'",
                  since);
}

static void the_lease_outlasts_a_slow_broker_and_a_slow_query(fixture *f)
{
    flow *stream = flow_new(f, 1);
    test_proxy *network = proxy_to(f->broker->url);
    fixture_set(f, "TXBOX_BROKER_URL", network->url);
    proxy_silence(network);
    test_process *relay = start_relay_on_short_lease(f, "a");
    assert_renews_the_lease(f, "a");

    test_db *blocker = db_connect(f->db->url);
    flow_publish(stream, f->db, 1);
    sql(blocker, "BEGIN; LOCK txbox.outbox");
    proxy_resume(network);
    assert_renews_the_lease(f, "a");
    sql(blocker, "COMMIT");
    flow_expect_all(stream);
    assert_lacks(process_log(relay), "route.standby");
}

static void a_leader_that_alone_cannot_reach_the_broker_is_relieved(fixture *f)
{
    flow *stream = flow_new(f, 5);
    test_proxy *of_leader = proxy_to(f->broker->url), *of_standby = proxy_to(f->broker->url);
    proxy_cut(of_leader);
    proxy_cut(of_standby);
    fixture_set(f, "TXBOX_BROKER_URL", of_leader->url);
    start_txbox(f, "relay", "--instance-name", "a");
    wait_for_leader(f, "a");
    flow_publish(stream, f->db, 20);

    /* While the broker is down for both, a change of hands would gain nothing. */
    fixture_set(f, "TXBOX_BROKER_URL", of_standby->url);
    start_standby(f, "b");
    wait_until(proxy_connections(of_standby) >= 2);
    assert_string_equal(sql_text(f->db, "SELECT instance FROM txbox.lease"), "a");

    proxy_resume(of_standby);
    flow_expect_all(stream);
    wait_for_leader(f, "b");
}

static pid_t find_thread(const test_process *process, const char *name)
{
    glob_t found;
    assert_int_equal(glob(textf("/proc/%d/task/*", process_id(process)), 0, NULL, &found), 0);
    pid_t thread = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char title[32] = "";
        FILE *file = fopen(textf("%s/comm", found.gl_pathv[i]), "r");
        if (file == NULL)
            continue;
        if (fgets(title, sizeof title, file) != NULL && strcmp(title, textf("%s\n", name)) == 0)
            thread = (pid_t)strtol(strrchr(found.gl_pathv[i], '/') + 1, NULL, 10);
        fclose(file);
    }
    globfree(&found);
    assert_true(thread != 0);
    return thread;
}

static void let_go(void *thread)
{
    ptrace(PTRACE_DETACH, *(pid_t *)thread, NULL, NULL);
}

static void a_wedged_route_loses_its_lease_and_fails_the_liveness_probe(fixture *f)
{
    flow *stream = flow_new(f, 1);
    int port = free_port();
    test_process *first = start_txbox(f, "relay", "--instance-name", "a", "--database-timeout",
                                      "500ms", "--http-listen", textf("127.0.0.1:%d", port));
    flow_publish(stream, f->db, 1);
    wait_until_passed(f);

    /* Only a debugger can stop one thread of a process. */
    pid_t *thread = test_memory(sizeof *thread);
    *thread = find_thread(first, "route");
    assert_int_equal(ptrace(PTRACE_SEIZE, *thread, NULL, NULL), 0);
    defer(let_go, thread);
    assert_int_equal(ptrace(PTRACE_INTERRUPT, *thread, NULL, NULL), 0);
    assert_int_equal(waitpid(*thread, NULL, __WALL), *thread);

    start_relay(f, "b");
    flow_publish(stream, f->db, 1);
    flow_expect_all(stream);
    http_wait_for_text(port, "/livez", "route default: wedged");
    let_go(thread);
    wait_until(http_get(port, "/livez").status == 200);
}

static void a_paused_relay_sends_nothing_and_lets_another_lead(fixture *f)
{
    flow *stream = flow_new(f, 1);
    start_relay(f, "a");
    wait_for_leader(f, "a");
    txbox_output(f, "pause", "--relays");
    wait_for_int(f->db, 0, "SELECT count(leader) FROM txbox.routes");
    flow_publish(stream, f->db, 5);
    start_standby(f, "b");
    assert_int_equal(broker_count(f->broker, stream->topic), 0);

    txbox_output(f, "pause", "--instance", "a");
    txbox_output(f, "resume", "--relays");
    flow_expect_all(stream);
    wait_for_leader(f, "b");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        broker_test(a_standby_takes_over_after_sigterm_without_waiting_for_the_lease),
        broker_test(a_standby_takes_over_after_a_crash),
        broker_test(a_frozen_leader_that_wakes_does_no_harm),
        database_test(a_past_leader_can_neither_write_nor_read),
        rabbitmq_test(a_leader_frozen_in_mid_write_loses_its_locks),
        rabbitmq_test(the_lease_outlasts_a_slow_broker_and_a_slow_query),
        broker_test(a_leader_that_alone_cannot_reach_the_broker_is_relieved),
        rabbitmq_test(a_wedged_route_loses_its_lease_and_fails_the_liveness_probe),
        rabbitmq_test(a_paused_relay_sends_nothing_and_lets_another_lead),
    };
    return run_fixture_tests(tests);
}
