#include "support/fixture.h"

#include "support/lifetime.h"

void fixture_prepare(void)
{
    signal(SIGPIPE, SIG_IGN);
    setvbuf(stdout, NULL, _IOLBF, 0);
    cmocka_set_test_filter(getenv("ONLY"));
}

static void set_up_database(fixture *f, int needs)
{
    if (!(needs & (EMPTY_DATABASE | PRIVATE_DATABASE))) {
        f->db = db_create_migrated();
        return;
    }
    if (needs & PRIVATE_DATABASE)
        f->db_server = server_start("postgres", NULL);
    f->db = db_create(f->db_server != NULL ? f->db_server->url : shared_postgres_url());
    if (!(needs & EMPTY_DATABASE))
        db_migrate(f->db);
}

static void set_up_broker(fixture *f, int needs)
{
    if (needs & PRIVATE_BROKER) {
        f->broker_server = server_start(needs & KAFKA ? "kafka" : "rabbitmq", NULL);
        f->broker = broker_open(f->broker_server->url);
    } else {
        f->broker = broker_open(needs & KAFKA ? shared_kafka_url() : shared_rabbitmq_url());
    }
}

/* Setting up is part of the test, because cmocka skips the teardown after a failed setup. */
void fixture_run(void **state)
{
    fixture_case *this = *state;
    fixture *f = test_memory(sizeof *f);
    if (this->needs & (EMPTY_DATABASE | DATABASE | PRIVATE_DATABASE))
        set_up_database(f, this->needs);
    if (this->needs & (KAFKA | RABBITMQ))
        set_up_broker(f, this->needs);
    this->test(f);
    processes_check_sanitizers();
    this->passed = true;
}

int fixture_tear_down(void **state)
{
    const fixture_case *this = *state;
    processes_end(!this->passed);
    lifetime_end();
    return 0;
}

void fixture_set(fixture *f, const char *name, const char *value)
{
    assert_true(f->variable_count < FIXTURE_VARIABLES_MAX);
    f->variables[f->variable_count++] = textf("%s=%s", name, value);
}

int fixture_serve_http(fixture *f)
{
    int port = free_port();
    fixture_set(f, "TXBOX_HTTP_LISTEN", textf("127.0.0.1:%d", port));
    return port;
}

const char *const *fixture_environment(const fixture *f)
{
    const char **list = test_memory((f->variable_count + 4) * sizeof *list), **next = list;
    if (f->db != NULL)
        *next++ = textf("TXBOX_DATABASE_URL=%s", f->db->url);
    if (f->broker != NULL)
        *next++ = textf("TXBOX_BROKER_URL=%s", f->broker->url);
    if (f->broker != NULL && !f->broker->is_kafka)
        *next++ = textf("TXBOX_RABBITMQ_EXCHANGE=%s", f->broker->exchange);
    memcpy(next, f->variables, f->variable_count * sizeof *next);
    return list;
}
