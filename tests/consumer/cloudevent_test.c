/* CloudEvents in structured mode, from another producer, at default settings. */
#include "scene.h"

#define STRUCTURED "application/cloudevents+json"
#define EVENT(attributes) \
    "{\"specversion\":\"1.0\",\"source\":\"/shop\",\"type\":\"Placed\"," attributes "}"

static void send_as(const scene *s, const char *content_type, const char *body)
{
    if (s->f->broker->is_kafka)
        scene_publish(s, .body = body, .headers = LIST("Content-Type", content_type));
    else
        scene_publish(s, .body = body, .content_type = content_type);
}

static const char *applied(fixture *f)
{
    return sql_text(f->db, "SELECT string_agg(concat_ws(' ', id, type, encode(key, 'escape')), ',' "
                           "ORDER BY id COLLATE \"C\") FROM applied");
}

static void an_event_sent_twice_is_applied_once_with_its_type_and_key(fixture *f)
{
    scene s = scene_set(f, 1);
    scene_start(&s, "one");
    const char *event = EVENT("\"id\":\"1\",\"partitionkey\":\"k\",\"data\":{\"n\":1}");
    send_as(&s, STRUCTURED, event);
    send_as(&s, "Application/CloudEvents+JSON; charset=UTF-8", event);
    send_as(&s, STRUCTURED,
            EVENT("\"id\":\"1\",\"partitionkey\":\"k\",\"data\": {\"n\": 1},"
                  "\"time\":\"2027-01-01T00:00:00Z\""));
    scene_publish(&s, .key = "k", .body = "{\"n\":1}",
                  .headers = LIST("ce_id", "1", "ce_source", "/shop"));
    scene_publish(&s, .id = "/shop 1", .key = "k", .body = event,
                  .headers = LIST("content-type", STRUCTURED));
    send_as(&s, STRUCTURED, "{\"id\":\"1\",\"source\":\"/till\",\"partitionkey\":\"k\"}");
    wait_for_int(f->db, 1, "SELECT count(*) FROM applied WHERE id = '/till 1'");

    assert_string_equal(applied(f), "/shop 1 Placed k,/till 1 k");
    assert_parked(f->db, "");
    assert_string_equal(
        sql_text(f->db, "SELECT encode(body, 'escape') FROM applied WHERE id = '/shop 1'"), event);
}

static void only_other_data_under_one_id_is_a_conflict(fixture *f)
{
    scene s = scene_set(f, 1);
    scene_start(&s, "one");
    send_as(&s, STRUCTURED, EVENT("\"id\":\"1\",\"partitionkey\":\"k\",\"data_base64\":\"aGk=\""));
    send_as(&s, STRUCTURED,
            EVENT("\"id\":\"1\",\"partitionkey\":\"k\",\"datacontenttype\":\"text/plain\","
                  "\"data\":\"hi\""));
    send_as(&s, STRUCTURED, EVENT("\"id\":\"1\",\"partitionkey\":\"k\",\"data_base64\":\"bm8=\""));
    wait_for_parked(f->db, "/shop 1:dead:0:conflict");
    assert_true(sql_bool(f->db, "SELECT position('bm8=' IN payload) > 0 FROM txbox.parked"));
    assert_string_equal(applied(f), "/shop 1 Placed k");
}

static void a_message_with_its_own_id_keeps_it_and_gains_the_type(fixture *f)
{
    scene s = scene_set(f, 1);
    scene_start(&s, "one");
    scene_publish(&s, .id = "own", .body = EVENT("\"id\":\"1\""),
                  .headers = LIST("content-type", STRUCTURED));
    wait_for_applied(f->db, 1);
    assert_string_equal(applied(f), "own Placed");
}

static void what_is_no_event_is_handled_as_any_message_with_no_id(fixture *f)
{
    scene s = scene_set(f, 1);
    scene_start(&s, "one");
    for (int twice = 0; twice < 2; twice++) {
        for (const char *const *body = LIST("{\"id\":", "[]", EVENT("\"id\":\"\"")); *body; body++)
            send_as(&s, STRUCTURED, *body);
        send_as(&s, "application/json", EVENT("\"id\":\"1\""));
    }
    if (f->broker->is_kafka)
        wait_for_applied(f->db, 8);
    else
        wait_for_int(f->db, 8, "SELECT count(*) FROM txbox.parked WHERE reason = 'no_id'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        broker_test(an_event_sent_twice_is_applied_once_with_its_type_and_key),
        broker_test(only_other_data_under_one_id_is_a_conflict),
        broker_test(a_message_with_its_own_id_keeps_it_and_gains_the_type),
        broker_test(what_is_no_event_is_handled_as_any_message_with_no_id),
    };
    return run_fixture_tests(tests);
}
