/* What a process does between a fatal signal or an overdue handler and its end. */
#include "scene.h"

#include <glob.h>
#include <unistd.h>

static scene set_scene(fixture *f)
{
    scene s = scene_set(f, 1);
    fixture_set(f, "ASAN_OPTIONS", "handle_segv=0:handle_sigbus=0:handle_sigfpe=0");
    fixture_set(f, "TXBOX_WORKERS", "4");
    return s;
}

/* Returns the gate at which its handler waits before it does `then`. It comes to the gate again
 * once that is open. */
static const char *hold_in_handler(const scene *s, const char *id, const char *then)
{
    const char *gate = gate_new();
    scene_publish(s, .id = id, .key = id,
                  .body = textf("await %1$s\nawait %1$s\n%2$s", gate, then));
    gate_wait_for_handler(gate);
    return gate;
}

static void hold_up_the_record(fixture *f)
{
    sql(f->db, "CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql"
               " AS $$ BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END $$;"
               "CREATE TRIGGER hold BEFORE INSERT ON txbox.mark FOR EACH ROW"
               " WHEN (NEW.cause IS NOT NULL) EXECUTE FUNCTION hold();"
               "SELECT pg_advisory_lock(1)");
}

#define BACKENDS "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND "
#define CAUSES "SELECT coalesce(string_agg(cause, ','), '') FROM txbox.mark"

static void crash_and_wait_for_the_record(const scene *s, int number)
{
    scene_publish(s, .id = "poison", .key = "p", .body = textf("raise %d", number));
    wait_for_int(s->f->db, 1, BACKENDS "wait_event = 'advisory'");
}

static bool has_a_running_thread(const test_process *process)
{
    glob_t paths = {0};
    bool has_one = false;
    glob(textf("/proc/%d/task/*/stat", process_id(process)), 0, NULL, &paths);
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        char line[128] = "";
        FILE *file = fopen(paths.gl_pathv[i], "re"); /* a thread may have ended since */
        if (file != NULL) {
            has_one |= fgets(line, sizeof line, file) != NULL && strstr(line, ") R ") != NULL;
            fclose(file);
        }
    }
    globfree(&paths);
    return has_one;
}

/* Until its worker has either committed or halted. */
static void let_handler_return(fixture *f, const test_process *consumer, const char *gate)
{
    gate_open(gate);
    gate_wait_for_handler(gate);
    wait_until(!has_a_running_thread(consumer) &&
               sql_int(f->db, BACKENDS "application_name LIKE 'txbox%%' AND state = 'active'"
                                       " AND wait_event IS DISTINCT FROM 'advisory'") == 0);
}

static void nothing_is_committed_acked_or_called_after_a_segfault(fixture *f)
{
    scene s = set_scene(f);
    fixture_set(f, "CALLS", "1");
    hold_up_the_record(f);
    test_process *consumer = scene_start(&s, "one");
    const char *called = gate_new();
    const char *writer = hold_in_handler(&s, "writer", "");
    const char *caller = hold_in_handler(&s, "caller", textf("call %s", called));
    crash_and_wait_for_the_record(&s, SIGSEGV);
    gate_open(writer);
    gate_open(caller);
    scene_publish(&s, .id = "later", .key = "later");

    assert_int_equal(process_wait(consumer), 128 + SIGSEGV);
    sql(f->db, "SELECT pg_advisory_unlock(1)");
    wait_for_text(f->db, "SIGSEGV", CAUSES);
    assert_string_equal(applied_ids(f->db), "");
    assert_int_not_equal(access(called, F_OK), 0);
    wait_until(broker_backlog(f->broker, s.consumer, s.topic) == 4);
}

static void nothing_commits_after_any_fatal_signal(fixture *f)
{
    static const int signals[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    scene s = set_scene(f);
    hold_up_the_record(f);
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        s.consumer = broker_new_consumer(f->broker);
        fixture_set(f, "CONSUMER", s.consumer);
        test_process *consumer = scene_start(&s, "one");
        const char *writer = hold_in_handler(&s, "writer", "");
        crash_and_wait_for_the_record(&s, signals[i]);
        let_handler_return(f, consumer, writer);

        sql(f->db, "SELECT pg_advisory_unlock(1)");
        assert_int_equal(process_wait(consumer), 128 + signals[i]);
        wait_for_text(f->db, textf("SIG%s", sigabbrev_np(signals[i])), CAUSES);
        assert_string_equal(applied_ids(f->db), "");
        sql(f->db, "SELECT pg_advisory_lock(1); DELETE FROM txbox.mark");
    }
}

static void nothing_commits_while_a_fault_on_another_thread_is_reported(fixture *f)
{
    scene s = set_scene(f);
    const char *report = gate_new();
    fixture_set(f, "CRASH_REPORT", report);
    test_process *consumer = scene_start(&s, "one");
    const char *writer = hold_in_handler(&s, "writer", "");
    scene_publish(&s, .id = "poison", .key = "p", .body = textf("raise_elsewhere %d", SIGBUS));
    process_wait_for_log(consumer, "reporting a crash");
    let_handler_return(f, consumer, writer);

    gate_open(report);
    assert_int_equal(process_wait(consumer), 128 + SIGBUS);
    assert_string_equal(applied_ids(f->db), "");
}

static void thaw(void *pid)
{
    kill(*(const pid_t *)pid, SIGCONT);
}

static void a_handler_that_returns_while_the_watchdog_connects_ends_nothing(fixture *f)
{
    scene s = set_scene(f);
    test_proxy *proxy = proxy_to(f->db->url);
    fixture_set(f, "TXBOX_DATABASE_URL", proxy->url);
    fixture_set(f, "TXBOX_WORKERS", "1");
    fixture_set(f, "TXBOX_ATTEMPT_TIMEOUT", "2s");
    fixture_set(f, "TXBOX_ATTEMPT_GRACE", "100ms");
    pid_t *postmaster = test_memory(sizeof *postmaster);
    *postmaster =
        (pid_t)strtol(read_file(server_file(f->db_server, "data/postmaster.pid")), NULL, 10);
    assert_true(*postmaster > 1);
    test_process *consumer = scene_start(&s, "one");
    const char *slow = hold_in_handler(&s, "slow", "");

    /* New connections now wait, and the others go on. */
    defer(thaw, postmaster);
    assert_int_equal(kill(*postmaster, SIGSTOP), 0);
    int connections = proxy_connections(proxy);
    scene_publish(&s, .id = "next", .key = "next");
    wait_until(proxy_connections(proxy) > connections);
    gate_open(slow);
    wait_for_applied(f->db, 2);
    thaw(postmaster);

    assert_int_equal(process_stop(consumer), 0);
    assert_string_equal(sql_text(f->db, CAUSES), "");
    assert_int_equal(sql_int(f->db, "SELECT attempt FROM applied WHERE id = 'slow'"), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        broker_test(nothing_is_committed_acked_or_called_after_a_segfault),
        rabbitmq_test(nothing_commits_after_any_fatal_signal),
        rabbitmq_test(nothing_commits_while_a_fault_on_another_thread_is_reported),
        test_with(a_handler_that_returns_while_the_watchdog_connects_ends_nothing,
                  PRIVATE_DATABASE | RABBITMQ),
    };
    return run_fixture_tests(tests);
}
