/* Other tests are only as good as their instruments. */
#include <unistd.h>

#include "support/test.h"

static void the_witness_reads_back_what_it_published(fixture *f)
{
    const char *topic = broker_new_topic(f->broker, 3);
    assert_null(broker_try_read(f->broker, topic, 0));
    broker_publish(f->broker, .topic = topic, .key = "k", .id = "1", .type = "made", .body = "a\0b",
                   .size = 3, .headers = LIST("colour", "red"));

    const test_message *message = broker_read(f->broker, topic);
    assert_string_equal(message->key, "k");
    assert_string_equal(message->id, "1");
    assert_string_equal(message->type, "made");
    assert_string_equal(message_header(message, "colour"), "red");
    assert_int_equal(message->size, 3);
    assert_memory_equal(message->body, "a\0b", 3);
}

static void the_witness_keeps_order_and_count(fixture *f)
{
    enum { COUNT = 3000 };
    const char *topic = broker_new_topic(f->broker, 2);
    for (int i = 0; i < COUNT; i++)
        broker_send(f->broker, .topic = topic, .key = "k", .body = textf("%d", i));
    broker_flush(f->broker);

    for (int i = 0; i < COUNT; i++)
        assert_string_equal(broker_read(f->broker, topic)->body, textf("%d", i));
    assert_int_equal(broker_count(f->broker, topic), COUNT);
    if (f->broker->is_kafka)
        assert_int_equal(broker_backlog(f->broker, broker_new_consumer(f->broker), topic), COUNT);
}

static void a_database_belongs_to_an_ordinary_role(fixture *f)
{
    const char *is_superuser = "SELECT rolsuper FROM pg_roles WHERE rolname = current_user";
    assert_false(sql_bool(f->db, "%s", is_superuser));
    assert_true(sql_bool(db_as_superuser(f->db), "%s", is_superuser));

    sql(f->db, "CREATE TABLE mine ()");
    test_db *stranger = db_connect(url_with_user(f->db->url, db_new_role(f->db)));
    assert_contains(sql_error(stranger, "TABLE mine"), "42501");
}

static const char *dump_of(fixture *f, const test_db *db)
{
    return output_of(run_program(
        f, "bash", "-o", "pipefail", "-c",
        "pg_dump --schema-only \"$0\" | sed \"s/$1/owner/g; /restrict /d\"", db->url, db->name));
}

static void a_copied_schema_is_the_migrated_one_with_the_same_rights(fixture *f)
{
    const char *copied = dump_of(f, db_create_migrated());
    assert_contains(copied, "ALTER SCHEMA txbox OWNER TO owner");
    assert_string_equal(copied, dump_of(f, db_migrate(f->db)));
}

static void a_child_gets_its_input_and_variables(fixture *f)
{
    fixture_set(f, "WORD", "first");
    fixture_set(f, "WORD", "last");
    run_result result =
        process_run(LIST("sh", "-c", "cat; echo $WORD >&2; exit 3"), fixture_environment(f), "in");
    assert_int_equal(result.code, 3);
    assert_string_equal(result.out, "in");
    assert_string_equal(result.err, "last\n");
}

static void the_proxy_holds_bytes_back_and_cuts(fixture *f)
{
    test_proxy *proxy = proxy_to(f->db->url);
    PGconn *conn = db_connect(proxy->url)->conn;

    proxy_silence(proxy);
    assert_true(PQsendQuery(conn, "CREATE TABLE late ()"));
    sleep_ms(100);
    assert_null(sql_text(f->db, "SELECT to_regclass('late')"));
    proxy_resume(proxy);
    wait_for_text(f->db, "late", "SELECT to_regclass('late')");

    proxy_cut(proxy);
    wait_until(!PQconsumeInput(conn));
    assert_int_equal(PQping(proxy->url), PQPING_NO_RESPONSE);
}

static void a_crashed_server_comes_back_with_its_data(fixture *f)
{
    sql(f->db, "CREATE TABLE kept AS SELECT 7");
    server_do(f->db_server, "crash");
    assert_int_equal(PQping(f->db->url), PQPING_NO_RESPONSE);
    server_do(f->db_server, "start");
    assert_int_equal(sql_int(f->db, "TABLE kept"), 7);
}

static void servers_go_when_their_test_is_killed(fixture *f)
{
    test_process *doomed = start_program(f, this_program(), "hold a server");
    process_wait_for_log(doomed, "\n");
    const char *url = strtok(textf("%s", process_log(doomed)), "\n");
    assert_int_equal(PQping(url), PQPING_OK);
    process_kill(doomed);
    wait_until(PQping(url) == PQPING_NO_RESPONSE);
}

static void report_like_a_sanitizer(fixture *f)
{
    process_wait_for_log(start_program(f, "sh", "-c", "echo 'a.c:1: runtime error: x' >&2"), "x");
}

static void a_sanitizer_report_in_a_child_fails_the_test(fixture *f)
{
    run_result result = run_program(f, "sh", "-c", "\"$0\" fail 2>&1", this_program());
    assert_int_equal(result.code, 1);
    assert_contains(result.out, "a sanitizer reported");
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "fail") == 0) {
        const struct CMUnitTest failing[] = {plain_test(report_like_a_sanitizer)};
        return cmocka_run_group_tests(failing, NULL, NULL);
    }
    if (argc > 1) {
        dprintf(STDOUT_FILENO, "%s\n", server_start("postgres", NULL)->url);
        return pause();
    }
    const struct CMUnitTest tests[] = {
        on_both_brokers(the_witness_reads_back_what_it_published, 0),
        on_both_brokers(the_witness_keeps_order_and_count, 0),
        test_with(a_database_belongs_to_an_ordinary_role, EMPTY_DATABASE),
        test_with(a_copied_schema_is_the_migrated_one_with_the_same_rights, EMPTY_DATABASE),
        plain_test(a_child_gets_its_input_and_variables),
        test_with(the_proxy_holds_bytes_back_and_cuts, EMPTY_DATABASE),
        test_with(a_crashed_server_comes_back_with_its_data, EMPTY_DATABASE | PRIVATE_DATABASE),
        plain_test(servers_go_when_their_test_is_killed),
        plain_test(a_sanitizer_report_in_a_child_fails_the_test),
    };
    return run_fixture_tests(tests);
}
