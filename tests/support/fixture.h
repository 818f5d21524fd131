/* Lists tests of the form `void name(fixture *f)`, and runs programs against their servers. */
#ifndef SUPPORT_FIXTURE_H
#define SUPPORT_FIXTURE_H

#include "support/broker.h"
#include "support/database.h"
#include "support/process.h"
#include "support/server.h"

enum { FIXTURE_VARIABLES_MAX = 64 };

/* A test may replace `db` and `broker`; programs started later follow. */
typedef struct {
    test_db *db;
    test_broker *broker;
    test_server *db_server, *broker_server; /* only with PRIVATE_DATABASE and PRIVATE_BROKER */
    const char *variables[FIXTURE_VARIABLES_MAX];
    size_t variable_count;
} fixture;

/* What a test needs. */
enum {
    EMPTY_DATABASE = 1 << 0,
    DATABASE = 1 << 1, /* migrated */
    KAFKA = 1 << 2,
    RABBITMQ = 1 << 3,
    PRIVATE_DATABASE = 1 << 4, /* migrated, on a server of its own */
    PRIVATE_BROKER = 1 << 5,
};

/* Entries for an array of struct CMUnitTest. */
#define plain_test(test) test_with(test, 0)
#define database_test(test) test_with(test, DATABASE)
#define kafka_test(test) test_with(test, DATABASE | KAFKA)
#define rabbitmq_test(test) test_with(test, DATABASE | RABBITMQ)
#define broker_test(test) on_both_brokers(test, DATABASE)

#define test_with(test, needs) FIXTURE_ENTRY(#test, test, needs)
#define on_both_brokers(test, needs)                         \
    FIXTURE_ENTRY(#test " on kafka", test, (needs) | KAFKA), \
        FIXTURE_ENTRY(#test " on rabbitmq", test, (needs) | RABBITMQ)

/* ONLY='*replay*kafka' in the environment picks tests by name. */
#define run_fixture_tests(tests) (fixture_prepare(), cmocka_run_group_tests(tests, NULL, NULL))

/* Sets a variable for the programs started from now on. It overrides the fixture's own:
 * TXBOX_DATABASE_URL, TXBOX_BROKER_URL and TXBOX_RABBITMQ_EXCHANGE. */
void fixture_set(fixture *f, const char *name, const char *value);
const char *const *fixture_environment(const fixture *f);

/* Turns on the probes and metrics of the next program, and returns their port. */
int fixture_serve_http(fixture *f);

#define start_program(f, ...) process_start(LIST(__VA_ARGS__), fixture_environment(f))
#define run_program(f, ...) process_run(LIST(__VA_ARGS__), fixture_environment(f), NULL)
#define start_txbox(f, ...) start_program(f, TXBOX_PROGRAM, __VA_ARGS__)
#define run_txbox(f, ...) run_program(f, TXBOX_PROGRAM, __VA_ARGS__)
/* Must succeed. Returns standard output. */
#define txbox_output(f, ...) output_of(run_txbox(f, __VA_ARGS__))

/* The rest serves the macros above. */

typedef struct {
    void (*test)(fixture *f);
    int needs;
    bool passed;
} fixture_case;

// clang-format off
#define FIXTURE_ENTRY(name, test, needs) \
    {name, fixture_run, NULL, fixture_tear_down, &(fixture_case){test, needs, false}}
// clang-format on

void fixture_prepare(void);
void fixture_run(void **state);
int fixture_tear_down(void **state);

#endif
