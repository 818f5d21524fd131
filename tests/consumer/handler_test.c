/* What a handler's author is given. */
#include "core/base/thread.h"
#include "desk.h"

static void handle_one(fixture *f, txbox_handler_fn handle)
{
    desk *d = desk_open(f->db, LIST("retry.max_attempts", "1"));
    d->handle = handle;
    txbox_buffer headers = {0};
    txbox_headers_add(&headers, txbox_bytes_of("traceparent"), txbox_bytes_of("00-abc-def-01"));
    desk_add_message(
        d, (txbox_message){.id = txbox_bytes_of("1"), .headers = txbox_buffer_bytes(&headers)});
    txbox_buffer_free(&headers);
    desk_run(d);
}

static txbox_outcome echo_values(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)msg, (void)user;
    char text[] = "it's";
    txbox_exec(tx, "INSERT INTO fixed VALUES ($1), ($2)", text, NULL);
    text[0] = '!';
    const txbox_rows *rows = txbox_query(
        tx, "SELECT max(name), $1::bigint, $2::numeric, $3::bool, $4, min(NULL::int) FROM fixed",
        INT64_MIN, 0.1, (bool)true, txbox_bytea("a\0\xff", 3));
    size_t size;
    assert_int_equal(txbox_rows_count(rows), 1);
    assert_string_equal(txbox_rows_text(rows, 0, 0), "it's");
    assert_true(txbox_rows_int(rows, 0, 1) == INT64_MIN);
    assert_true(txbox_rows_double(rows, 0, 2) == 0.1);
    assert_true(txbox_rows_bool(rows, 0, 3));
    assert_memory_equal(txbox_rows_bytea(rows, 0, 4, &size), "a\0\xff", 3);
    assert_int_equal(size, 3);
    assert_true(txbox_rows_is_null(rows, 0, 5));
    assert_int_equal(txbox_rows_affected(txbox_query(tx, "DELETE FROM fixed")), 2);
    assert_in_range(txbox_time_left_ms(tx), 1, 30000);
    txbox_set_reason(tx, "echoed");
    return txbox_reject(tx, "%d%% sure", 100);
}

static void values_go_in_and_come_out_typed(fixture *f)
{
    handle_one(f, echo_values);
    assert_parked(f->db, "1:dead:1:echoed");
    assert_string_equal(sql_text(f->db, "SELECT error FROM txbox.parked"), "100% sure");
}

static txbox_outcome misread(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)msg, (void)user;
    txbox_rows_int(txbox_query(tx, "INSERT INTO fixed VALUES ('1.5') RETURNING name"), 0, 0);
    assert_null(txbox_query(tx, "SELECT 1"));
    assert_non_null(txbox_tx_error(tx));
    return TXBOX_DONE;
}

static void a_cell_of_the_wrong_type_overrides_done(fixture *f)
{
    handle_one(f, misread);
    assert_contains(sql_text(f->db, "SELECT error FROM txbox.parked"), "\"name\" is not a 64-bit");
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM fixed"), 0);
}

static txbox_outcome write_a_lot(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)msg, (void)user;
    for (int i = 0; i < 20000; i++)
        txbox_exec(tx, "INSERT INTO fixed VALUES ($1) RETURNING repeat(name, 100)", i);
    return TXBOX_DONE;
}

static void more_statements_than_the_socket_holds_do_not_jam(fixture *f)
{
    handle_one(f, write_a_lot);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM fixed"), 20000);
}

static txbox_outcome publish_follow_up(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)msg, (void)user;
    txbox_publish(tx, &(txbox_outgoing){"invoices", "k", txbox_text("paid")});
    return TXBOX_DONE;
}

static void publishing_commits_with_the_message_and_carries_its_trace(fixture *f)
{
    handle_one(f, publish_follow_up);
    desk *d = desk_open(f->db, NULL);
    desk_add(d, "2", NULL, "publish invoices\nquery SELECT 1\nreject no");
    desk_run(d);
    assert_string_equal(
        sql_text(f->db, "SELECT string_agg(topic || ' ' || (headers ->> 'traceparent'), ',') "
                        "FROM txbox.outbox HAVING count(*) = 1"),
        "invoices 00-abc-def-01");
}

static txbox_outcome store_as_text(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)user;
    if (txbox_message_type(msg) != NULL)
        txbox_publish(tx, &(txbox_outgoing){"copies", "k", txbox_text(txbox_message_text(msg))});
    else
        txbox_exec(tx, "INSERT INTO fixed VALUES (concat($1::text, $2::text, $3::text))",
                   txbox_message_text(msg), txbox_message_key(msg),
                   txbox_message_header(msg, "h", NULL));
    return TXBOX_DONE;
}

static void text_that_a_nul_would_cut_short_is_bad_data(fixture *f)
{
    desk *d = desk_open(f->db, NULL);
    d->handle = store_as_text;
    txbox_bytes cut = {"1\0 000", 6};
    txbox_buffer headers = {0};
    txbox_headers_add(&headers, txbox_bytes_of("h"), cut);
    desk_add_message(d, (txbox_message){.id = txbox_bytes_of("ends"), .payload = {"whole", 6}});
    desk_add_message(d, (txbox_message){.id = txbox_bytes_of("payload"), .payload = cut});
    desk_add_message(d, (txbox_message){.id = txbox_bytes_of("key"), .key = cut});
    desk_add_message(d, (txbox_message){.id = txbox_bytes_of("header"),
                                        .headers = txbox_buffer_bytes(&headers)});
    desk_add_message(d, (txbox_message){.id = txbox_bytes_of("copy"), .type = cut, .payload = cut});
    txbox_buffer_free(&headers);
    desk_run(d);
    assert_string_equal(sql_text(f->db, "SELECT string_agg(name, ',') FROM fixed"), "whole");
    assert_parked(f->db, "payload:dead:1:bad_data,key:dead:1:bad_data,header:dead:1:bad_data,"
                         "copy:dead:1:bad_data");
}

/* No two of its last statements are alike, so there are more than stay prepared. */
static txbox_outcome read_then_write(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)user;
    const char *key = txbox_message_key(msg);
    txbox_exec(tx, "INSERT INTO account VALUES ($1, 0) ON CONFLICT DO NOTHING", key);
    const txbox_rows *rows = txbox_query(tx, "SELECT total FROM account WHERE key = $1", key);
    txbox_exec(tx,
               textf("UPDATE account SET total = $1 + %s WHERE key = $2", txbox_message_id(msg)),
               txbox_rows_int(rows, 0, 0), key);
    return TXBOX_DONE;
}

static void a_message_reads_what_the_last_one_wrote(fixture *f)
{
    sql(f->db, "CREATE TABLE account (key text PRIMARY KEY, total bigint)");
    desk *d = desk_open(f->db, NULL);
    d->handle = read_then_write;
    for (int n = 1; n <= 300; n++)
        desk_add(d, textf("%d", n), n % 2 ? "odd" : "even", "");
    desk_run(d);
    assert_string_equal(
        sql_text(f->db, "SELECT string_agg(total::text, ' ' ORDER BY key) FROM account"),
        "22650 22500");
}

static void the_largest_payload_is_parked_and_applied_whole(fixture *f)
{
    enum { SIZE = 16 * 1024 * 1024 };
    char *body = memset(test_memory(SIZE + 1), 'x', SIZE);
    body[snprintf(body, SIZE, "retry 1\n")] = 'x';
    desk *d = desk_open(f->db, NULL);
    desk_add(d, "1", "a", body);
    desk_add(d, "2", "a", "");
    desk_run(d);
    desk_retry_all(d, f->db);
    assert_string_equal(applied_ids(f->db), "1,2");
    assert_int_equal(sql_int(f->db, "SELECT max(length(body)) FROM applied"), SIZE);
}

typedef struct {
    txbox_consumer *consumer;
    atomic_int started, stopped;
    txbox_code rc;
} embedded;

static void *start_worker(void *user)
{
    ((embedded *)user)->started++;
    return strdup("state");
}

static void stop_worker(void *state, void *user)
{
    ((embedded *)user)->stopped++;
    free(state);
}

static txbox_outcome note_handler(txbox_tx *tx, const txbox_message *msg, void *user)
{
    txbox_exec(tx, "INSERT INTO applied (id) VALUES (concat_ws(' ', $1::text, $2::text, $3::text))",
               txbox_message_id(msg), (const char *)user, (const char *)txbox_worker_state(tx));
    return TXBOX_DONE;
}

/* The payload is a digit for an id, and then the type. */
static void identify(txbox_identity *identity, const txbox_message *msg, void *user)
{
    (void)user;
    const char *text = txbox_message_text(msg);
    txbox_identity_set(identity, TXBOX_ID, text, 1);
    txbox_identity_set(identity, TXBOX_KEY, "k", 1);
    txbox_identity_set(identity, TXBOX_TYPE, text + 1, strlen(text + 1));
    txbox_identity_set(identity, TXBOX_DIGEST, NULL, 0);
}

static void *run_embedded(void *argument)
{
    embedded *e = argument;
    e->rc = txbox_consumer_run(e->consumer, &(txbox_error){0});
    return NULL;
}

static void an_embedded_consumer_routes_by_type_and_keeps_order_across_handlers(fixture *f)
{
    scene s = scene_set(f, 1);
    embedded e = {txbox_consumer_new(s.consumer)};
    txbox_consumer_on(e.consumer, s.topic, note_handler, "rest");
    txbox_consumer_on_type(e.consumer, s.topic, "paid", note_handler, "paid");
    txbox_consumer_on_worker(e.consumer, start_worker, stop_worker, &e);
    txbox_consumer_identify(e.consumer, identify, NULL);
    txbox_options *options = txbox_consumer_options(e.consumer);
    txbox_error err;
    assert_int_equal(txbox_options_set(options, "database.url", f->db->url, &err), TXBOX_OK);
    assert_int_equal(txbox_options_set(options, "broker.url", f->broker->url, &err), TXBOX_OK);
    assert_int_equal(txbox_options_set(options, "rabbitmq.exchange", f->broker->exchange, &err),
                     TXBOX_OK);

    pthread_t thread = txbox_thread_start("consumer", run_embedded, &e);
    broker_wait_for_consumer(f->broker, s.consumer);
    for (const char *const *body = LIST("1new", "2paid", "2sent", "3sent", "4paid"); *body; body++)
        broker_send(f->broker, .topic = s.topic, .body = *body);
    broker_flush(f->broker);
    wait_for_applied(f->db, 4);
    txbox_consumer_stop(e.consumer);
    pthread_join(thread, NULL);

    assert_int_equal(e.rc, TXBOX_OK);
    assert_string_equal(applied_ids(f->db), "1 rest state,2 paid state,3 rest state,4 paid state");
    assert_int_equal(e.started, e.stopped);
    assert_int_equal(txbox_consumer_run(e.consumer, &err), TXBOX_INVALID);
    txbox_consumer_free(e.consumer);
}

static void a_handler_in_cpp_builds_and_runs(fixture *f)
{
    scene s = scene_set(f, 1);
    start_program(f, TXBOX_TEST_PROGRAMS "/consumer_cpp_program");
    broker_wait_for_consumer(f->broker, s.consumer);
    scene_publish(&s, .id = "1", .body = "x");
    wait_for_text(f->db, "1 x 1",
                  "SELECT concat_ws(' ', id, key, txbox.readable(body), attempt) FROM applied");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        database_test(values_go_in_and_come_out_typed),
        database_test(a_cell_of_the_wrong_type_overrides_done),
        database_test(more_statements_than_the_socket_holds_do_not_jam),
        database_test(publishing_commits_with_the_message_and_carries_its_trace),
        database_test(text_that_a_nul_would_cut_short_is_bad_data),
        database_test(a_message_reads_what_the_last_one_wrote),
        database_test(the_largest_payload_is_parked_and_applied_whole),
        rabbitmq_test(an_embedded_consumer_routes_by_type_and_keeps_order_across_handlers),
        rabbitmq_test(a_handler_in_cpp_builds_and_runs),
    };
    return run_fixture_tests(tests);
}
