/* Several processes as one consumer. */
#include "scene.h"

enum { KEYS = 64, WAVE = 1500, SHARDS = 4 };

/* Through the relay, which is what spreads keys over RabbitMQ's shards. One in 50 fails once. */
static void publish_wave(const scene *s, int wave)
{
    sql(s->f->db,
        "SELECT count(txbox.publish(topic => '%s', key => 'k' || n %% %d, id => n::text, "
        "payload => CASE WHEN n %% 50 = 7 THEN 'retry 1' ELSE '' END)) "
        "FROM generate_series(%d, %d) n",
        s->topic, KEYS, wave * WAVE, (wave + 1) * WAVE - 1);
}

static bool both_took_from_the_broker(fixture *f)
{
    return sql_bool(f->db, "SELECT count(DISTINCT instance) = 2 FROM applied WHERE body = 'probe'");
}

/* The relay holds messages back until the shards' queues exist. */
static test_process *start_instance(fixture *f, const char *name)
{
    fixture_set(f, "TXBOX_INSTANCE_NAME", name);
    return start_program(f, SCRIPT_PROGRAM);
}

static void instances_share_the_keys_and_keep_order_as_they_come_and_go(fixture *f)
{
    scene s = scene_set(f, SHARDS);
    fixture_set(f, "TXBOX_RABBITMQ_SHARDS", textf("%d", SHARDS));
    test_process *one = start_instance(f, "one");
    start_txbox(f, "relay");
    publish_wave(&s, 0);
    wait_until(sql_int(f->db, "SELECT count(*) FROM applied") > 0);

    test_process *two = start_instance(f, "two");
    publish_wave(&s, 1);
    wait_for_applied(f->db, 2 * WAVE);
    for (test_wait wait = wait_begin(WAIT_LIMIT_S); !both_took_from_the_broker(f);) {
        assert_true(wait_goes_on(&wait));
        sql(f->db,
            "DELETE FROM applied WHERE body = 'probe'; SELECT txbox.publish(topic => '%s', "
            "key => 'p' || n, payload => 'probe') FROM generate_series(1, 40) n",
            s.topic);
        wait_for_int(f->db, 40, "SELECT count(*) FROM applied WHERE body = 'probe'");
    }
    sql(f->db, "DELETE FROM applied WHERE body = 'probe'");

    publish_wave(&s, 2);
    wait_until(sql_int(f->db, "SELECT count(*) FROM applied") > 2 * WAVE);
    process_kill(one);
    start_instance(f, "three");
    publish_wave(&s, 3);
    assert_int_equal(process_stop(two), 0);

    wait_for_applied(f->db, 4 * WAVE);
    assert_once_and_in_order(f->db, 4 * WAVE);
    wait_for_parked(f->db, ""); /* the relay unparks a message after sending it */
}

/* It is frozen inside a handler whose query has taken the claim on a key's first message. */
static void a_frozen_owner_loses_its_locks_and_does_no_harm_when_it_thaws(fixture *f)
{
    scene s = scene_set(f, 1);
    const char *gate = gate_new();
    fixture_set(f, "TXBOX_ATTEMPT_TIMEOUT", "3s");
    fixture_set(f, "TXBOX_BROKER_TIMEOUT", "4s");
    test_process *old = scene_start(&s, "old");
    scene_publish(&s, .id = "0", .key = "k0", .body = textf("query SELECT 1\nawait %s", gate));
    scene_send(&s, 1, 99, 5, "");
    broker_flush(f->broker);
    gate_wait_for_handler(gate);
    process_freeze(old);
    gate_open(gate);

    test_process *new = scene_start(&s, "new");
    wait_for_applied(f->db, 100);
    process_wait_for_log(new, "backend.ended");
    process_thaw(old);
    scene_send(&s, 100, 100, 5, "");
    broker_flush(f->broker);
    wait_for_applied(f->db, 200);
    assert_int_equal(process_stop(old), 0);
    assert_once_and_in_order(f->db, 200);
    assert_parked(f->db, "");
}

static void two_instances_work_through_pgbouncer(fixture *f)
{
    scene s = scene_set(f, 2);
    test_server *pooler = server_start(
        "pgbouncer", LIST("--in-front-of", shared_postgres_url(), "--set", "default_pool_size=3"));
    fixture_set(f, "TXBOX_DATABASE_URL", url_with_port(f->db->url, url_port(pooler->url)));
    fixture_set(f, "TXBOX_OUTAGE_MIN_KEYS", "0");
    scene_start(&s, "one");
    scene_start(&s, "two");
    scene_send(&s, 0, 500, 20, "exec SET app.tenant = 'x'");
    scene_send(&s, 500, 40, 20, "query SELECT 1\nretry 2");
    scene_send(&s, 540, 460, 20, "");
    broker_flush(f->broker);
    wait_for_applied(f->db, 1000);
    assert_once_and_in_order(f->db, 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        broker_test(instances_share_the_keys_and_keep_order_as_they_come_and_go),
        broker_test(a_frozen_owner_loses_its_locks_and_does_no_harm_when_it_thaws),
        broker_test(two_instances_work_through_pgbouncer),
    };
    return run_fixture_tests(tests);
}
