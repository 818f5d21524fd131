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
    assert_int_equal(sql_int(f->db, "SELECT count(DISTINCT xid) FROM applied"), 3050);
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

static void odd_bytes_from_the_wire_survive_parking(fixture *f)
{
    static const char body[] = "retry 1\n\0\xff\xfe";
    scene s = scene_set(f, 1);
    scene_start(&s, "one");
    scene_publish(&s, .id = "1", .key = "\0\xff", .key_size = 2, .body = body,
                  .size = sizeof body - 1, .headers = LIST("odd", "\xc3\x28"));
    scene_publish(&s, .id = "2\xff", .key = "k", .body = ""); /* which a text column refuses */
    wait_for_text(f->db, "00ff 726574727920310a00fffe",
                  "SELECT encode(key, 'hex') || ' ' || encode(body, 'hex') FROM applied");
    wait_for_parked(f->db, "2\\377:dead:1:bad_data");
}

static void on_kafka_a_record_without_an_id_is_named_by_its_offset(fixture *f)
{
    scene s = scene_set(f, 1);
    scene_start(&s, "one");
    scene_publish(&s, .key = "a", .body = "same");
    scene_publish(&s, .key = "a", .body = "same");
    wait_for_applied(f->db, 2);
    assert_string_equal(applied_ids(f->db), textf("%s/0/0,%s/0/1", s.topic, s.topic));
}

static void on_rabbitmq_it_is_a_dead_letter_until_a_setting_finds_its_id(fixture *f)
{
    scene s = scene_set(f, 1);
    test_process *consumer = scene_start(&s, "one");
    for (int copy = 0; copy < 2; copy++)
        scene_publish(&s, .body = "{\"order\": 42}");
    wait_for_int(f->db, 2,
                 "SELECT count(*) FROM txbox.parked WHERE state = 'dead' AND reason = 'no_id' "
                 "AND error LIKE '%%set message.id%%'");
    assert_int_equal(process_stop(consumer), 0);

    fixture_set(f, "TXBOX_MESSAGE_ID", "json:/order");
    scene_start(&s, "one");
    txbox_output(f, "dlq", "replay", "--consumer", s.consumer, "--yes", "--wait");
    wait_for_parked(f->db, "");
    assert_string_equal(applied_ids(f->db), "42");
}

static void a_cloudevent_is_deduplicated_by_its_headers(fixture *f)
{
    scene s = scene_set(f, 1);
    scene_start(&s, "one");
    const char *prefix = f->broker->is_kafka ? "ce_" : "cloudEvents_";
    for (const char *const *id = LIST("1", "1", "2"); *id != NULL; id++)
        scene_publish(&s, .body = "",
                      .headers =
                          LIST(textf("%sspecversion", prefix), "1.0", textf("%sid", prefix), *id,
                               textf("%ssource", prefix), "/shop", textf("%stype", prefix), "paid",
                               textf("%spartitionkey", prefix), "a"));
    wait_for_int(f->db, 1, "SELECT count(*) FROM applied WHERE id LIKE '%%2'");
    assert_string_equal(
        sql_text(f->db, "SELECT string_agg(txbox.readable(key) || ' ' || type, ',') FROM applied"),
        "a paid,a paid");
}

static void id_key_and_type_come_from_where_the_settings_say(fixture *f)
{
    fixture_set(f, "TXBOX_MESSAGE_ID", "header:event");
    fixture_set(f, "TXBOX_MESSAGE_KEY", "json:/order");
    fixture_set(f, "TXBOX_MESSAGE_TYPE", "header:kind");
    scene s = scene_set(f, 1);
    scene_start(&s, "one");
    for (const char *const *id = LIST("1", "1", "2"); *id != NULL; id++)
        scene_publish(&s, .body = "{\"order\": 42}", .headers = LIST("event", *id, "kind", "paid"));
    wait_for_text(f->db, "1 42 paid,2 42 paid",
                  "SELECT string_agg(concat_ws(' ', id, txbox.readable(key), type), ',' ORDER BY "
                  "n) FROM applied");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        broker_test(messages_are_applied_once_and_acked),
        broker_test(a_dead_letter_holds_its_key_until_it_is_replayed),
        broker_test(odd_bytes_from_the_wire_survive_parking),
        broker_test(a_cloudevent_is_deduplicated_by_its_headers),
        broker_test(id_key_and_type_come_from_where_the_settings_say),
        kafka_test(on_kafka_a_record_without_an_id_is_named_by_its_offset),
        rabbitmq_test(on_rabbitmq_it_is_a_dead_letter_until_a_setting_finds_its_id),
    };
    return run_fixture_tests(tests);
}
