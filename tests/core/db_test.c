#include "core/base/clock.h"
#include "core/store/db.h"
#include "core/store/params.h"
#include "core/store/row.h"
#include "options.h"
#include "support/test.h"

static txbox_error err;

static void free_db(void *db)
{
    txbox_db_free(db);
}

static void clear_rows(void *rows)
{
    PQclear(rows);
}

static txbox_db *connect_to(const char *url)
{
    txbox_options *options = new_options();
    set_option(options, "database.url", url);
    txbox_settings settings = process_settings(options);
    txbox_db *db = txbox_db_new(&settings, "txbox test");
    defer(free_db, db);
    assert_int_equal(txbox_db_connect(db, &err), TXBOX_OK);
    return db;
}

static PGresult *rows_of(txbox_db *db, const char *statement, const txbox_value *values,
                         size_t count)
{
    PGresult *rows = NULL;
    if (txbox_db_query_values(db, &rows, &err, statement, values, count) != TXBOX_OK)
        fail_test("%s", err.text);
    defer(clear_rows, rows);
    return rows;
}

static void values_arrive_as_they_were_given(fixture *f)
{
    PGresult *rows = rows_of(connect_to(f->db->url),
                             TXBOX_STATEMENT("SELECT $1::smallint, $2::numeric::text, "
                                             "$3::numeric::text, $4::text, $5, $6::int, $7::bool",
                                             -7, UINT64_MAX, 0.1, "'; --", txbox_bytea("a\0b", 3),
                                             NULL, (bool)true));
    assert_int_equal(txbox_row_int(rows, 0, 0), -7);
    assert_string_equal(txbox_row_text(rows, 0, 1), "18446744073709551615");
    assert_string_equal(txbox_row_text(rows, 0, 2), "0.1");
    assert_string_equal(txbox_row_text(rows, 0, 3), "'; --");
    assert_true(txbox_bytes_equal(txbox_row_bytes(rows, 0, 4), (txbox_bytes){"a\0b", 3}));
    assert_null(txbox_row_text(rows, 0, 5));
    assert_true(txbox_row_bool(rows, 0, 6));
}

static void an_array_tells_empty_from_absent(fixture *f)
{
    txbox_array array = {0}, empty = {0};
    txbox_array_add_bytea(&array, txbox_bytes_of(""));
    txbox_array_add_bytea(&array, txbox_bytes_of(NULL));
    PGresult *rows =
        rows_of(connect_to(f->db->url),
                TXBOX_STATEMENT("SELECT $1::bytea[] = '{\"\",NULL}' AND $2::bigint[] = '{}'",
                                txbox_array_value(&array), txbox_array_value(&empty)));
    txbox_array_free(&array);
    assert_true(txbox_row_bool(rows, 0, 0));
}

static void a_failed_transaction_never_counts_as_committed(fixture *f)
{
    txbox_db *db = connect_to(f->db->url);
    sql(f->db, "CREATE TABLE t (n int)");
    for (int is_read_early = 0; is_read_early < 2; is_read_early++) {
        txbox_db_queue(db, "BEGIN");
        txbox_db_queue(db, "INSERT INTO t VALUES (1)");
        txbox_db_queue(db, "SELECT 1 / 0");
        if (is_read_early) {
            assert_int_equal(txbox_db_query(db, NULL, &err, "SELECT 1"), TXBOX_DATABASE);
            assert_string_equal(err.sqlstate, "22012");
        }
        assert_int_equal(txbox_db_commit(db, &err), TXBOX_DATABASE);
        assert_int_equal(PQtransactionStatus(txbox_db_conn(db)), PQTRANS_IDLE);
    }
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM t"), 0);
}

static void rollback_discards_what_is_still_queued(fixture *f)
{
    txbox_db *db = connect_to(f->db->url);
    sql(f->db, "CREATE TABLE t (n int)");
    txbox_db_queue(db, "BEGIN");
    txbox_db_queue(db, "INSERT INTO t VALUES (1)");
    txbox_db_rollback(db);
    assert_int_equal(txbox_row_int(rows_of(db, TXBOX_STATEMENT("SELECT count(*) FROM t")), 0, 0),
                     0);
}

static void a_long_pipeline_does_not_deadlock(fixture *f)
{
    txbox_db *db = connect_to(f->db->url);
    const char *wide = textf("%0100000d", 1);
    for (int i = 0; i < 300; i++)
        txbox_db_queue(db, "SELECT $1::text", wide);
    assert_int_equal(txbox_row_int(rows_of(db, TXBOX_STATEMENT("SELECT 5")), 0, 0), 5);
}

static void a_silent_server_times_out_and_the_connection_stays_closed(fixture *f)
{
    test_proxy *proxy = proxy_to(f->db->url);
    txbox_db *db = connect_to(proxy->url);
    proxy_silence(proxy);
    txbox_db_set_deadline(db, txbox_now_ms() + 100);
    assert_int_equal(txbox_db_query(db, NULL, &err, "SELECT 1"), TXBOX_TIMEOUT);

    proxy_resume(proxy);
    txbox_db_set_deadline(db, 0);
    assert_true(txbox_is_outage(txbox_db_query(db, NULL, &err, "SELECT 1")));
    assert_int_equal(txbox_db_connect(db, &err), TXBOX_OK);
    assert_int_equal(txbox_db_query(db, NULL, &err, "SELECT 1"), TXBOX_OK);
}

static void a_killed_backend_is_an_outage(fixture *f)
{
    txbox_db *db = connect_to(f->db->url);
    assert_int_equal(
        txbox_db_query(db, NULL, &err, "SELECT pg_terminate_backend(pg_backend_pid())"),
        TXBOX_UNAVAILABLE);
    assert_null(txbox_db_conn(db));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        test_with(values_arrive_as_they_were_given, EMPTY_DATABASE),
        test_with(an_array_tells_empty_from_absent, EMPTY_DATABASE),
        test_with(a_failed_transaction_never_counts_as_committed, EMPTY_DATABASE),
        test_with(rollback_discards_what_is_still_queued, EMPTY_DATABASE),
        test_with(a_long_pipeline_does_not_deadlock, EMPTY_DATABASE),
        test_with(a_silent_server_times_out_and_the_connection_stays_closed, EMPTY_DATABASE),
        test_with(a_killed_backend_is_an_outage, EMPTY_DATABASE),
    };
    return run_fixture_tests(tests);
}
