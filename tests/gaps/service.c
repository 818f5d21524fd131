#include "tests/gaps/service.h"

const char ledger_program[] = TXBOX_TEST_PROGRAMS "/end_to_end_ledger_program";
static const char program[] = TXBOX_TEST_PROGRAMS "/gaps_service_program";

service service_new(fixture *f, bool is_idempotent)
{
    service s = {scene_in_one_database(f), broker_new_consumer_topic(f->broker, 1), is_idempotent};
    sql(f->db, "CREATE TABLE charge (topic text, number int, call_key text);"
               "GRANT ALL ON charge TO PUBLIC");
    scene_start_relay(&s.scene);
    return s;
}

test_process *service_start(const service *s, const char *name)
{
    return start_program(s->scene.f, program, name, s->scene.topic, s->other_topic,
                         s->is_idempotent ? "idempotent" : "not", "--database-url",
                         scene_url_as(s->scene.own, "consumer"));
}

void service_run(const service *s, const char *name, int charges)
{
    test_process *consumer = service_start(s, name);
    process_wait_for_log(consumer, "consumer.started");
    wait_for_int(s->scene.own, charges, "SELECT count(*) FROM charge");
    scene_wait_for_gaps(&s->scene, NULL);
    assert_int_equal(process_stop(consumer), 0);
}

void service_publish(const service *s, const char *topic, int number)
{
    sql(s->scene.producer, "SELECT txbox.publish('%s', 'k%d', '%d', id => md5('%d')::uuid::text)",
        topic, number, number, number);
}

const char *remarks_of(run_result result)
{
    output_of(result);
    return result.err;
}

void assert_refused(run_result result, const char *cause)
{
    assert_contains(result.err, cause);
    assert_int_equal(result.code, 2);
}
