#include "tests/gaps/scene.h"

#include "tests/rabbitmq/harness.h"

void scene_add_entries(test_db *db)
{
    sql(db, "CREATE TABLE entry (applied bigserial, key text, number int);"
            "GRANT ALL ON entry, entry_applied_seq TO PUBLIC");
}

scene scene_apart(fixture *f, test_db *producer)
{
    scene_add_entries(f->db);
    return (scene){f, broker_new_consumer_topic(f->broker, SCENE_PARTITIONS),
                   broker_new_consumer(f->broker), producer, f->db};
}

scene scene_in_one_database(fixture *f)
{
    return scene_apart(f, f->db);
}

/* A role is made once, since a standby or a dump must have it too. */
const char *scene_url_as(test_db *db, const char *duty)
{
    const char *role = sql_text(db, "SELECT role FROM txbox.grantee WHERE duty = '%s'", duty);
    if (role == NULL) {
        role = db_new_role(db);
        sql(db, "SELECT txbox.grant('%s', '%s')", role, duty);
    }
    return url_with_user(db->url, role);
}

test_process *scene_start_relay(const scene *s)
{
    return start_txbox(s->f, "relay", "--relay-lease", "2s", "--database-url",
                       scene_url_as(s->producer, "relay"));
}

test_process *scene_start_consumer(const scene *s, const char *const *flags)
{
    const char *program = TXBOX_TEST_PROGRAMS "/end_to_end_ledger_program";
    const char *argv[16] = {program, s->consumer, s->topic, "--database-url",
                            scene_url_as(s->own, "consumer")};
    for (size_t i = 0; flags != NULL && flags[i] != NULL; i++)
        argv[5 + i] = flags[i];
    test_process *consumer = process_start(argv, fixture_environment(s->f));
    wait_until(sql_bool(s->own,
                        "SELECT EXISTS (SELECT FROM txbox.reader JOIN txbox.owner ON id = owner "
                        "WHERE name = '%s' AND incarnation = txbox.incarnation())",
                        s->consumer));
    if (s->f->broker->is_kafka)
        wait_until(sql_int(s->own, "SELECT count(*) FROM txbox.kafka_offset") >= SCENE_PARTITIONS);
    return consumer;
}

void scene_add_bystander(const scene *s)
{
    if (!s->f->broker->is_kafka)
        broker_create_topic(s->f->broker, s->topic, 1, NULL);
}

void scene_wait_until_sent(const scene *s)
{
    wait_for_int(s->producer, 0,
                 "SELECT backlog + (SELECT count(*) FROM txbox.parked WHERE owner = routes.owner) "
                 "FROM txbox.routes");
}

void scene_publish(scene *s, int count)
{
    sql(s->producer,
        "SELECT count(txbox.publish(topic => '%s', key => 'k' || n %% %d, payload => n::text)) "
        "FROM generate_series(%d, %d) n",
        s->topic, SCENE_KEYS, s->published + 1, s->published + count);
    s->published += count;
    scene_wait_until_sent(s);
}

void scene_lose_backlog(const scene *s)
{
    if (!s->f->broker->is_kafka)
        delete_queue(s->f, s->consumer);
    for (int i = 0; i < SCENE_PARTITIONS && s->f->broker->is_kafka; i++)
        kafka_delete_records(s->f->broker, s->topic, i, -1);
}

int64_t scene_entries(const scene *s)
{
    return sql_int(s->own, "SELECT count(*) FROM entry");
}

void scene_expect(const scene *s, int count)
{
    wait_for_int(s->own, count, "SELECT count(*) FROM entry");
    assert_int_equal(sql_int(s->own, "SELECT count(*) FILTER (WHERE number <= before) FROM ("
                                     "SELECT number, lag(number) OVER (PARTITION BY key ORDER BY "
                                     "applied) AS before FROM entry) ordered"),
                     0);
}

void scene_wait_for_gaps(const scene *s, const char *state)
{
    wait_for_text(s->own, state != NULL ? state : "none",
                  "SELECT coalesce(string_agg(DISTINCT state, ' '), 'none') FROM txbox.gaps");
}

void scene_wait_for_looks_for_gaps(const scene *s, const char *readers)
{
    const char *since = sql_text(s->own, "SELECT now()");
    wait_until(sql_bool(s->own,
                        "SELECT %s(drained_at) > timestamptz '%s' + '3 s' FROM txbox.reader",
                        readers, since));
}
