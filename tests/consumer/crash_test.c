/* Finding the message that kills its process, and no other. */
#include "scene.h"

enum { NEIGHBOURS = 400 };

/* Plays the supervisor. Returns how many times the process died. */
static int deaths_until_set_aside(fixture *f, const char *poison, const char *expected)
{
    scene s = scene_set(f, 1);
    fixture_set(f, "ASAN_OPTIONS", "handle_segv=0");
    fixture_set(f, "TXBOX_ATTEMPT_TIMEOUT", strcmp(poison, "hang") == 0 ? "2s" : "30s");
    fixture_set(f, "TXBOX_ATTEMPT_GRACE", "100ms");
    scene_run_one_at_a_time(&s);
    test_process *consumer = scene_start(&s, "one");
    scene_send(&s, 0, NEIGHBOURS / 2, 20, "");
    broker_send(f->broker, .topic = s.topic, .id = "poison", .key = "p", .body = poison);
    scene_send(&s, NEIGHBOURS / 2, NEIGHBOURS / 2, 20, "");
    broker_flush(f->broker);

    int deaths = 0;
    for (;;) {
        wait_until(
            !process_is_running(consumer) ||
            sql_bool(f->db, "SELECT EXISTS (SELECT FROM txbox.parked WHERE state = 'dead')"));
        if (process_is_running(consumer))
            break;
        assert_in_range(++deaths, 1, 5);
        consumer = start_program(f, SCRIPT_PROGRAM);
    }
    wait_for_applied(f->db, NEIGHBOURS);
    assert_once_and_in_order(f->db, NEIGHBOURS);
    assert_string_equal(
        sql_text(f->db, "SELECT string_agg(concat_ws(' ', txbox.readable(id), reason, sqlstate), "
                        "',') FROM txbox.parked"),
        expected);
    assert_int_equal(process_stop(consumer), 0);
    return deaths;
}

static void a_segfault_is_found_in_two_deaths(fixture *f)
{
    assert_int_equal(deaths_until_set_aside(f, "segv", "poison crashed SIGSEGV"), 2);
}

static void an_abort_is_found_in_two_deaths(fixture *f)
{
    assert_int_equal(deaths_until_set_aside(f, "abort", "poison crashed SIGABRT"), 2);
}

static void a_stack_overflow_is_found_in_two_deaths(fixture *f)
{
    assert_int_equal(deaths_until_set_aside(f, "overflow", "poison crashed SIGSEGV"), 2);
}

static void a_hang_is_found_in_two_deaths(fixture *f)
{
    assert_int_equal(deaths_until_set_aside(f, "hang", "poison hung"), 2);
}

static void a_silent_death_is_found_in_three(fixture *f)
{
    assert_int_equal(deaths_until_set_aside(f, "exit", "poison crashed"), 3);
}

static void two_kills_in_one_handler_blame_nobody(fixture *f)
{
    scene s = scene_set(f, 1);
    const char *gate = gate_new();
    scene_run_one_at_a_time(&s);
    test_process *consumer = scene_start(&s, "one");
    scene_publish(&s, .id = "1", .key = "a", .body = textf("await %s", gate));
    for (int kills = 0; kills < 2; kills++) {
        gate_wait_for_handler(gate);
        process_kill(consumer);
        consumer = scene_start(&s, "one");
    }
    gate_open(gate);
    wait_for_applied(f->db, 1);
    assert_int_equal(sql_int(f->db, "SELECT attempt FROM applied"), 1);
    wait_for_int(f->db, 0, "SELECT count(*) FROM txbox.mark");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        broker_test(a_segfault_is_found_in_two_deaths),
        broker_test(an_abort_is_found_in_two_deaths),
        rabbitmq_test(a_stack_overflow_is_found_in_two_deaths),
        broker_test(a_hang_is_found_in_two_deaths),
        rabbitmq_test(a_silent_death_is_found_in_three),
        broker_test(two_kills_in_one_handler_blame_nobody),
    };
    return run_fixture_tests(tests);
}
