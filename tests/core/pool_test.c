/* The connection pool: who gets a connection, and which connections are kept. */
#include "core/base/clock.h"
#include "core/base/thread.h"
#include "core/store/pool.h"
#include "core/store/row.h"
#include "options.h"
#include "support/test.h"
#include "txbox/log.h"

#include <stdatomic.h>

#define POOLED \
    "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'txbox test'"

static txbox_error err;
static txbox_options *options;
static txbox_pool *pool;

static void free_pool(void *old)
{
    txbox_pool_free(old);
}

static void open_pool(const char *url, size_t size, size_t borrower_count)
{
    options = new_options();
    set_option(options, "database.url", url);
    txbox_settings settings = process_settings(options);
    pool = txbox_pool_new(&settings, "txbox test", size, borrower_count);
    defer(free_pool, pool);
}

static txbox_connection *borrow(txbox_borrower *who)
{
    txbox_connection *connection;
    if (txbox_pool_borrow(pool, who, &connection, &err) != TXBOX_OK)
        fail_test("%s", err.text);
    return connection;
}

static int64_t backend_of(const txbox_connection *connection)
{
    PGresult *rows = NULL;
    assert_int_equal(txbox_db_query(connection->db, &rows, &err, "SELECT pg_backend_pid()"),
                     TXBOX_OK);
    int64_t backend = txbox_row_int(rows, 0, 0);
    PQclear(rows);
    return backend;
}

static int64_t next_backend(void)
{
    txbox_connection *connection = borrow(NULL);
    int64_t backend = backend_of(connection);
    txbox_pool_return(pool, connection);
    return backend;
}

static atomic_int warnings;

static void count_warnings(txbox_log_level level, const char *line, void *user)
{
    (void)level, (void)user;
    warnings += strstr(line, "connections.exhausted") != NULL &&
                strstr(line, "database.connections") != NULL;
}

typedef struct {
    txbox_borrower *who;
    pthread_t thread;
    txbox_connection *connection;
} request;

static void *ask(void *argument)
{
    request *self = argument;
    txbox_pool_borrow(pool, self->who, &self->connection, &(txbox_error){0});
    return NULL;
}

/* Returns once the pool has said that it waits. */
static request *start_waiting(txbox_borrower *who)
{
    request *self = test_memory(sizeof *self);
    self->who = who;
    int before = warnings;
    self->thread = txbox_thread_start("borrower", ask, self);
    wait_until(warnings > before);
    return self;
}

static txbox_connection *granted(const request *self)
{
    struct timespec deadline = {.tv_sec = time(NULL) + WAIT_LIMIT_S};
    assert_int_equal(pthread_timedjoin_np(self->thread, NULL, &deadline), 0);
    assert_non_null(self->connection);
    return self->connection;
}

static void a_connection_knows_its_role_and_server(fixture *f)
{
    open_pool(f->db->url, 2, 1);
    txbox_connection *plain = borrow(NULL);
    assert_true(plain->is_utf8 && !plain->is_superuser && plain->statement_timeout_ms == 0);
    assert_true(txbox_pipeline_is_direct(plain->pipeline));
    sql(f->db, "ALTER ROLE CURRENT_USER SET statement_timeout = '2min'");
    assert_int_equal(borrow(NULL)->statement_timeout_ms, 120000);

    open_pool(f->db->superuser_url, 2, 1);
    assert_true(borrow(NULL)->is_superuser);
    open_pool(db_migrate(db_create_encoded(f->db, "LATIN1"))->url, 2, 1);
    assert_false(borrow(NULL)->is_utf8);
}

static void own_statements_wait_only_for_each_other_and_not_for_ever(fixture *f)
{
    txbox_borrower handler = {0};
    open_pool(f->db->url, 3, 1);
    txbox_connection *first = borrow(&handler);
    borrow(&handler);
    request *third = start_waiting(&handler);
    txbox_connection *own = borrow(NULL), *none = own;

    set_option(options, "database.timeout", "100ms");
    assert_int_equal(txbox_pool_borrow(pool, NULL, &none, &err), TXBOX_TIMEOUT);
    assert_null(none);
    set_option(options, "database.timeout", "1m");
    txbox_pool_return(pool, own);
    assert_int_equal(handler.held, 2);
    assert_ptr_equal(borrow(NULL), own);
    txbox_pool_return(pool, first);
    assert_ptr_equal(granted(third), first);
}

static void the_last_connection_is_kept_for_a_borrower_that_has_none(fixture *f)
{
    txbox_borrower busy = {0}, quiet = {0};
    open_pool(f->db->url, 4, 2);
    txbox_connection *first = borrow(&busy);
    borrow(&busy);
    request *third = start_waiting(&busy);
    txbox_pool_return(pool, borrow(&quiet));
    assert_int_equal(busy.held, 2);

    borrow(&quiet);
    txbox_pool_return(pool, first);
    assert_ptr_equal(granted(third), first);
}

static void waiters_are_served_in_the_order_that_they_came(fixture *f)
{
    txbox_borrower one = {0}, other = {0};
    open_pool(f->db->url, 2, 2);
    txbox_connection *only = borrow(&one);
    request *queue[3];
    for (size_t i = 0; i < 3; i++)
        queue[i] = start_waiting(i == 1 ? &other : &one);
    for (size_t i = 0; i < 3; i++) {
        txbox_pool_return(pool, only);
        assert_ptr_equal(granted(queue[i]), only);
    }
}

static void the_latest_is_reused_and_one_left_idle_is_closed(fixture *f)
{
    open_pool(f->db->url, 3, 1);
    txbox_connection *older = borrow(NULL), *newer = borrow(NULL);
    int64_t backend = backend_of(newer);
    txbox_pool_return(pool, older);
    txbox_pool_return(pool, newer);
    txbox_pool_return(pool, NULL);
    assert_int_equal(next_backend(), backend);
    assert_int_equal(sql_int(f->db, "SELECT count(*) " POOLED), 2);

    older->idle_since_ms -= 60000;
    assert_int_equal(next_backend(), backend);
    wait_for_int(f->db, 1, "SELECT count(*) " POOLED);
}

static void a_connection_that_the_server_ended_is_replaced(fixture *f)
{
    open_pool(f->db->url, 2, 1);
    int64_t backend = next_backend();
    sql(f->db, "SELECT pg_terminate_backend(pid) " POOLED);
    wait_for_int(f->db, 0, "SELECT count(*) " POOLED);
    assert_int_not_equal(next_backend(), backend);
}

static void nothing_unfinished_passes_to_the_next_borrower(fixture *f)
{
    open_pool(f->db->url, 2, 1);
    txbox_connection *connection = borrow(NULL);
    int64_t backend = backend_of(connection);
    txbox_db_set_deadline(connection->db, 1);
    txbox_pool_return(pool, connection);
    connection = borrow(NULL);
    assert_int_equal(backend_of(connection), backend);

    assert_int_equal(txbox_db_query(connection->db, NULL, &err, "BEGIN"), TXBOX_OK);
    txbox_pool_return(pool, connection);
    assert_int_not_equal(next_backend(), backend);

    connection = borrow(NULL);
    txbox_db_queue(connection->db, "SELECT 1 / 0");
    txbox_pool_return(pool, connection);
    assert_int_not_equal(next_backend(), 0);
}

static void renewing_replaces_idle_and_borrowed_connections(fixture *f)
{
    open_pool(f->db->url, 2, 1);
    txbox_connection *borrowed = borrow(NULL);
    next_backend();
    int64_t start_ms = txbox_now_ms();
    txbox_pool_renew(pool);
    wait_for_int(f->db, 1, "SELECT count(*) " POOLED);
    int64_t old = backend_of(borrowed);
    txbox_pool_return(pool, borrowed);
    int64_t fresh = next_backend();
    assert_int_not_equal(fresh, old);

    wait_until((txbox_pool_renew(pool), next_backend() != fresh));
    assert_true(txbox_now_ms() - start_ms >= 1000);
}

static void a_failed_borrow_holds_nothing(fixture *f)
{
    txbox_borrower handler = {0};
    txbox_connection *connection;
    open_pool(f->db->url, 2, 1);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(txbox_pool_borrow(pool, &handler, &connection, &err), TXBOX_SCHEMA);
        assert_true(connection == NULL && handler.held == 0);
    }
    db_migrate(f->db);
    assert_non_null(borrow(&handler));
}

enum { CROWD = 200, ROUNDS = 5, CROWD_POOL = 5 };
static atomic_int rounds_done;

static void *use_in_turns(void *who)
{
    txbox_error failure;
    txbox_connection *connection;
    for (int i = 0; i < ROUNDS; i++) {
        rounds_done += txbox_pool_borrow(pool, who, &connection, &failure) == TXBOX_OK &&
                       txbox_db_query(connection->db, NULL, &failure, "SELECT 1") == TXBOX_OK;
        txbox_pool_return(pool, connection);
    }
    return NULL;
}

static void many_threads_share_a_few_connections(fixture *f)
{
    txbox_borrower handlers[6] = {0};
    pthread_t threads[CROWD];
    test_proxy *proxy = proxy_to(f->db->url);
    open_pool(proxy->url, CROWD_POOL, 6);
    set_option(options, "database.timeout", "1m");
    for (size_t i = 0; i < CROWD; i++)
        threads[i] = txbox_thread_start("user", use_in_turns, i % 7 < 6 ? &handlers[i % 7] : NULL);
    for (size_t i = 0; i < CROWD; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(rounds_done, CROWD * ROUNDS);
    assert_in_range(proxy_connections(proxy), 1, CROWD_POOL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        database_test(a_connection_knows_its_role_and_server),
        database_test(own_statements_wait_only_for_each_other_and_not_for_ever),
        database_test(the_last_connection_is_kept_for_a_borrower_that_has_none),
        database_test(waiters_are_served_in_the_order_that_they_came),
        database_test(the_latest_is_reused_and_one_left_idle_is_closed),
        database_test(a_connection_that_the_server_ended_is_replaced),
        database_test(nothing_unfinished_passes_to_the_next_borrower),
        database_test(renewing_replaces_idle_and_borrowed_connections),
        test_with(a_failed_borrow_holds_nothing, EMPTY_DATABASE),
        database_test(many_threads_share_a_few_connections),
    };
    txbox_log_to(count_warnings, NULL);
    return run_fixture_tests(tests);
}
