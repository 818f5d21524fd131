/* From a broker into a handler, once. */
#include "scene.h"

static void messages_are_applied_once_and_acked(fixture *f)
{
    scene s = scene_set(f, 3);
    test_process *consumer = scene_start(&s, "one");
    scene_send(&s, 0, 3000, 50, "");
    scene_send(&s, 1000, 500, 50, "");
    scene_send(&s, 3000, 50, 50, "");
    broker_flush(f->broker);

    wait_for_applied(f->db, 3050);
    assert_int_equal(process_stop(consumer), 0);
    assert_once_and_in_order(f->db, 3050);
    wait_until(broker_backlog(f->broker, s.consumer, s.topic) == 0);
    assert_true(sql_bool(f->db, "SELECT count(DISTINCT xid) < 1500 FROM applied"));
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.mark"), 0);
}

static void a_dead_letter_holds_its_key_until_it_is_replayed(fixture *f)
{
    scene s = scene_set(f, 1);
    scene_start(&s, "one");
    scene_publish(&s, .id = "1", .key = "a", .body = "retry 2");
    scene_publish(&s, .id = "2", .key = "a", .body = "until today");
    scene_publish(&s, .id = "3", .key = "a", .body = "");
    wait_for_parked(f->db, "2:dead:1:rejected,3:waiting:0");
    scene_publish(&s, .id = "4", .key = "b", .body = "");
    wait_for_applied(f->db, 2);

    sql(f->db, "INSERT INTO fixed VALUES ('today')");
    txbox_output(f, "dlq", "replay", "--consumer", s.consumer, "--yes", "--wait");
    wait_for_applied(f->db, 4);
    assert_string_equal(applied_ids(f->db), "1,4,2,3");
    assert_int_equal(sql_int(f->db, "SELECT attempt FROM applied WHERE id = '1'"), 3);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.held_key"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        broker_test(messages_are_applied_once_and_acked),
        broker_test(a_dead_letter_holds_its_key_until_it_is_replayed),
    };
    return run_fixture_tests(tests);
}
