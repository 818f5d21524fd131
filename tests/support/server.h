/* Private servers, for tests that disturb one, and the scratch folder that they live in. All of it
 * goes when the test ends, even if the test's process is killed. */
#ifndef SUPPORT_SERVER_H
#define SUPPORT_SERVER_H

#include "support/check.h"

typedef struct {
    const char *script, *dir;
    const char *url; /* for db_create or broker_open */
} test_server;

/* `name` is a script in scripts/servers; its opening comment lists options and actions.
 *
 *     server_start("kafka", LIST("--brokers", "2"))
 *     server_start("postgres", LIST("--standby-of", primary->dir))
 *     server_start("pgbouncer", LIST("--in-front-of", shared_postgres_url())) */
test_server *server_start(const char *name, const char *const *options);

/* Runs an action to its end and returns what it printed. "start" reuses data and ports.
 *
 *     server_do(postgres, "crash")
 *     server_do(kafka, "stop", "broker2")
 *     server_do(rabbitmq, "ctl", "set_vm_memory_high_watermark", "0") */
#define server_do(server, ...) server_run(server, LIST(__VA_ARGS__))
const char *server_run(const test_server *server, const char *const *action_and_arguments);

/* A path in the server's folder, such as "certs/ca.crt". */
const char *server_file(const test_server *server, const char *name);
/* A port by its name, such as "port" or "tls_port". */
int server_port(const test_server *server, const char *name);

const char *scratch_dir(void);
/* Writes a file in the scratch folder and returns its path. */
const char *scratch_file(const char *name, const char *content);
const char *read_file(const char *path);

/* A loopback port that nothing uses and no other test is given. */
int free_port(void);

#endif
