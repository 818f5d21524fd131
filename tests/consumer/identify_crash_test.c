/* Finding the message that kills the identify callback, and replaying it once that is fixed. */
#include "scene.h"

#define DEAD_LETTERS                                                                          \
    "SELECT coalesce(string_agg(concat_ws(' ', reason, sqlstate), ',' ORDER BY number), '') " \
    "FROM txbox.parked WHERE state = 'dead'"

enum { NEIGHBOURS = 40 };

static scene set_scene(fixture *f, const char *death)
{
    scene s = scene_set(f, 1);
    fixture_set(f, "ASAN_OPTIONS", "handle_segv=0");
    fixture_set(f, "TXBOX_ATTEMPT_TIMEOUT", strcmp(death, "hang") == 0 ? "1s" : "30s");
    fixture_set(f, "TXBOX_ATTEMPT_GRACE", "100ms");
    scene_run_one_at_a_time(&s);
    return s;
}

static test_process *start(const scene *s, const char *mode)
{
    fixture_set(s->f, "IDENTIFY", mode);
    return scene_start(s, "one");
}

/* Plays the supervisor. Returns how many times the process died. */
static int deaths_until_letters(fixture *f, test_process **consumer, int count)
{
    for (int deaths = 0;; deaths++) {
        assert_in_range(deaths, 0, 4 * count);
        wait_until(!process_is_running(*consumer) ||
                   sql_int(f->db, "SELECT count(*) FROM txbox.parked WHERE state = 'dead'") ==
                       count);
        if (process_is_running(*consumer))
            return deaths;
        *consumer = start_program(f, SCRIPT_PROGRAM);
    }
}

static void replay(fixture *f)
{
    txbox_output(f, "dlq", "replay", "--yes");
}

static void fix_and_replay(const scene *s, test_process *consumer)
{
    assert_int_equal(process_stop(consumer), 0);
    start(s, "fixed");
    replay(s->f);
    wait_for_parked(s->f->db, "");
}

static int deaths_until_set_aside(fixture *f, const char *death, const char *expected)
{
    scene s = set_scene(f, death);
    test_process *consumer = start(&s, "broken");
    scene_send(&s, 0, NEIGHBOURS / 2, 5, "");
    broker_send(f->broker, .topic = s.topic, .id = "100", .key = "p");
    broker_send(f->broker, .topic = s.topic, .id = "100", .key = "p",
                .body = textf("identify %s\nid 101", death));
    broker_send(f->broker, .topic = s.topic, .id = "102", .key = "p");
    scene_send(&s, NEIGHBOURS / 2, NEIGHBOURS / 2, 5, "");
    broker_flush(f->broker);

    int deaths = deaths_until_letters(f, &consumer, 1);
    wait_for_applied(f->db, NEIGHBOURS + 1);
    wait_for_int(f->db, 1, "SELECT count(*) FROM txbox.parked WHERE state = 'waiting'");
    assert_string_equal(sql_text(f->db, DEAD_LETTERS), expected);

    fix_and_replay(&s, consumer);
    assert_once_and_in_order(f->db, NEIGHBOURS + 3);
    assert_string_equal(
        sql_text(f->db, "SELECT string_agg(id, ',' ORDER BY n) FROM applied WHERE key = 'p'"),
        "100,101,102");
    return deaths;
}

static void a_segfault_is_set_aside_and_replays_under_its_real_id(fixture *f)
{
    assert_int_equal(deaths_until_set_aside(f, "segv", "crashed SIGSEGV"), 2);
}

static void a_stack_overflow_is_set_aside(fixture *f)
{
    assert_int_equal(deaths_until_set_aside(f, "overflow", "crashed SIGSEGV"), 2);
}

static void a_hang_is_set_aside(fixture *f)
{
    assert_int_equal(deaths_until_set_aside(f, "hang", "hung"), 2);
}

static void a_silent_death_is_set_aside(fixture *f)
{
    assert_int_equal(deaths_until_set_aside(f, "exit", "crashed"), 3);
}

static void fatal_messages_in_a_row_each_get_their_own_identity_back(fixture *f)
{
    scene s = set_scene(f, "abort");
    test_process *consumer = start(&s, "broken");
    broker_send(f->broker, .topic = s.topic, .id = "wire", .body = "identify abort\nkey a\ntype t");
    broker_send(f->broker, .topic = s.topic, .body = "identify abort\nid second\nkey a");
    broker_send(f->broker, .topic = s.topic, .id = "twin", .body = "identify abort\nid sound");
    broker_send(f->broker, .topic = s.topic, .id = "sound", .body = "identify abort\nid sound");
    broker_flush(f->broker);
    deaths_until_letters(f, &consumer, 4);

    fix_and_replay(&s, consumer);
    assert_string_equal(sql_text(f->db, "SELECT string_agg(concat_ws(' ', id, txbox.readable(key), "
                                        "type), ',' ORDER BY id) FROM applied"),
                        "second a,sound,wire a t");
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.held_key"), 0);
}

static void a_replayed_letter_waits_behind_the_key_that_it_turns_out_to_have(fixture *f)
{
    scene s = set_scene(f, "segv");
    test_process *consumer = start(&s, "broken");
    scene_publish(&s, .id = "1", .body = "key a\nafter 3600000");
    scene_publish(&s, .id = "2", .key = "wire", .body = "identify segv\nkey a");
    deaths_until_letters(f, &consumer, 1);
    wait_for_int(f->db, 2, "SELECT count(*) FROM txbox.parked");
    assert_int_equal(process_stop(consumer), 0);

    start(&s, "fixed");
    replay(f);
    wait_for_int(f->db, 1,
                 "SELECT count(*) FROM txbox.parked WHERE id = '2' AND state = 'waiting'");
    sql(f->db, "UPDATE txbox.parked SET due_at = now() WHERE id = '1'");
    wait_for_applied(f->db, 2);
    assert_string_equal(applied_ids(f->db), "1,2");
}

static void a_record_with_no_id_replays_under_its_offset(fixture *f)
{
    scene s = set_scene(f, "segv");
    test_process *consumer = start(&s, "broken");
    scene_publish(&s, .body = "identify segv");
    deaths_until_letters(f, &consumer, 1);
    fix_and_replay(&s, consumer);
    assert_string_equal(applied_ids(f->db), textf("%s/0/0", s.topic));
}

static void replay_without_an_id(fixture *f, const char *death, int deaths, const char *expected)
{
    scene s = set_scene(f, death);
    test_process *consumer = scene_start(&s, "one");
    scene_publish(&s, .key = "p", .body = textf("identify %s\nid 1", death));
    scene_publish(&s, .id = "2", .key = "p");
    wait_for_int(f->db, 2, "SELECT count(*) FROM txbox.parked");
    assert_string_equal(sql_text(f->db, DEAD_LETTERS), "no_id");
    assert_int_equal(process_stop(consumer), 0);

    consumer = start(&s, "broken");
    replay(f);
    assert_int_equal(deaths_until_letters(f, &consumer, 1), deaths);
    assert_string_equal(sql_text(f->db, DEAD_LETTERS), expected);
    fix_and_replay(&s, consumer);
    assert_string_equal(applied_ids(f->db), "1,2");
}

static void a_replayed_letter_with_no_id_that_crashes_is_set_aside(fixture *f)
{
    replay_without_an_id(f, "segv", 2, "crashed SIGSEGV");
}

static void a_replayed_letter_with_no_id_that_hangs_is_set_aside(fixture *f)
{
    replay_without_an_id(f, "hang", 2, "hung");
}

static void a_replayed_letter_with_no_id_that_exits_is_set_aside(fixture *f)
{
    replay_without_an_id(f, "exit", 3, "crashed");
}

static void a_replay_before_the_fix_is_set_aside_again(fixture *f)
{
    scene s = set_scene(f, "segv");
    test_process *consumer = start(&s, "broken");
    scene_publish(&s, .id = "wire", .body = "identify segv\nid real");
    deaths_until_letters(f, &consumer, 1);
    replay(f);
    assert_int_equal(deaths_until_letters(f, &consumer, 1), 2);
    fix_and_replay(&s, consumer);
    assert_string_equal(applied_ids(f->db), "real");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        broker_test(a_segfault_is_set_aside_and_replays_under_its_real_id),
        rabbitmq_test(a_stack_overflow_is_set_aside),
        broker_test(a_hang_is_set_aside),
        broker_test(a_silent_death_is_set_aside),
        kafka_test(fatal_messages_in_a_row_each_get_their_own_identity_back),
        rabbitmq_test(a_replayed_letter_waits_behind_the_key_that_it_turns_out_to_have),
        kafka_test(a_record_with_no_id_replays_under_its_offset),
        rabbitmq_test(a_replayed_letter_with_no_id_that_crashes_is_set_aside),
        rabbitmq_test(a_replayed_letter_with_no_id_that_hangs_is_set_aside),
        rabbitmq_test(a_replayed_letter_with_no_id_that_exits_is_set_aside),
        rabbitmq_test(a_replay_before_the_fix_is_set_aside_again),
    };
    return run_fixture_tests(tests);
}
