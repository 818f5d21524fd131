#include "scene.h"

#include "script.h"

#include <unistd.h>

scene scene_set(fixture *f, int partitions)
{
    scene s = {f, broker_new_consumer(f->broker), broker_new_consumer_topic(f->broker, partitions)};
    sql(f->db, SCRIPT_TABLES);
    fixture_set(f, "CONSUMER", s.consumer);
    fixture_set(f, "TOPIC", s.topic);
    fixture_set(f, "TXBOX_RETRY_DELAY", "10ms");
    fixture_set(f, "TXBOX_INSTANCE_HEARTBEAT", "100ms");
    return s;
}

void scene_run_one_at_a_time(const scene *s)
{
    if (s->f->broker->is_kafka)
        fixture_set(s->f, "TXBOX_KAFKA_OPTION_GROUP_INSTANCE_ID", "only");
}

test_process *scene_start(const scene *s, const char *instance)
{
    fixture_set(s->f, "TXBOX_INSTANCE_NAME", instance);
    test_process *process = start_program(s->f, SCRIPT_PROGRAM);
    broker_wait_for_consumer(s->f->broker, s->consumer);
    return process;
}

void scene_send(const scene *s, int first, int count, int keys, const char *body)
{
    for (int n = first; n < first + count; n++) {
        char id[16], key[16];
        snprintf(id, sizeof id, "%d", n);
        snprintf(key, sizeof key, "k%d", n % keys);
        broker_send(s->f->broker, .topic = s->topic, .id = id, .key = key, .body = body);
    }
}

const char *gate_new(void)
{
    return textf("%s/%s", scratch_dir(), unique_name("gate"));
}

void gate_wait_for_handler(const char *gate)
{
    wait_until(unlink(textf("%s.reached", gate)) == 0);
}

void gate_open(const char *gate)
{
    scratch_file(strrchr(gate, '/') + 1, "");
}

void wait_for_applied(test_db *db, int64_t count)
{
    wait_for_int(db, count, "SELECT count(*) FROM applied");
}

const char *applied_ids(test_db *db)
{
    return sql_text(db, "SELECT coalesce(string_agg(id, ',' ORDER BY n), '') FROM applied");
}

void assert_once_and_in_order(test_db *db, int64_t count)
{
    assert_int_equal(sql_int(db, "SELECT count(*) FROM applied"), count);
    assert_int_equal(sql_int(db, "SELECT count(DISTINCT id) FROM applied"), count);
    assert_int_equal(
        sql_int(db, "SELECT count(*) FROM (SELECT id::int < lag(id::int) OVER (PARTITION BY key "
                    "ORDER BY n) AS is_early FROM applied) pairs WHERE is_early"),
        0);
}
