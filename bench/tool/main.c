#include "bench/tool/tool.h"

#include "core/base/memory.h"
#include "core/base/thread.h"

#include <stdarg.h>
#include <stdio.h>

static char **arguments;

void fail(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    vfprintf(stderr, format, values);
    va_end(values);
    fputc('\n', stderr);
    _Exit(1);
}

const char *text_of(const char *name)
{
    size_t size = strlen(name);
    for (char **argument = arguments; *argument != NULL; argument++)
        if (strncmp(*argument, name, size) == 0 && (*argument)[size] == '=')
            return *argument + size + 1;
    fail("give %s=VALUE", name);
}

int64_t number_of(const char *name)
{
    return strtoll(text_of(name), NULL, 10);
}

static int64_t read_digits(txbox_bytes payload, size_t start, size_t count)
{
    if (payload.size < start + count)
        fail("a payload has only %zu bytes", payload.size);
    int64_t number = 0;
    for (size_t i = start; i < start + count; i++)
        number = number * 10 + (payload.data[i] - '0');
    return number;
}

int64_t payload_number(txbox_bytes payload)
{
    return read_digits(payload, 0, NUMBER_DIGITS);
}

int64_t payload_time_us(txbox_bytes payload)
{
    return read_digits(payload, NUMBER_DIGITS, TIME_DIGITS);
}

PGconn *connect_database(void)
{
    PGconn *conn = PQconnectdb(text_of("database"));
    if (PQstatus(conn) != CONNECTION_OK)
        fail("%s", PQerrorMessage(conn));
    return conn;
}

PGresult *succeeded(PGconn *conn, PGresult *result)
{
    ExecStatusType status = PQresultStatus(result);
    if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK && status != PGRES_PIPELINE_SYNC)
        fail("%s", PQerrorMessage(conn));
    return result;
}

void execute(PGconn *conn, const char *sql)
{
    PQclear(succeeded(conn, PQexec(conn, sql)));
}

void prepare(PGconn *conn, const char *name, const char *sql)
{
    PQclear(succeeded(conn, PQprepare(conn, name, sql, 0, NULL)));
}

typedef struct {
    void (*work)(int64_t index, int64_t connections);
    int64_t index, connections;
    pthread_t thread;
} worker;

static void *run_worker(void *argument)
{
    worker *self = argument;
    self->work(self->index, self->connections);
    return NULL;
}

void on_each_connection(void (*work)(int64_t index, int64_t connections))
{
    int64_t connections = number_of("connections");
    worker *workers = txbox_alloc((size_t)connections, sizeof *workers);
    for (int64_t i = 0; i < connections; i++) {
        workers[i] = (worker){work, i, connections};
        workers[i].thread = txbox_thread_start("worker", run_worker, &workers[i]);
    }
    for (int64_t i = 0; i < connections; i++)
        pthread_join(workers[i].thread, NULL);
    free(workers);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } commands[] = {
        {"create", run_create},   {"delete", run_delete},     {"depth", run_depth},
        {"verify", run_verify},   {"produce", run_produce},   {"poll", run_poll},
        {"copy", run_copy},       {"textbook", run_textbook}, {"statements", run_statements},
        {"consume", run_consume}, {"delay", run_delay},
    };
    arguments = argv;
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (size_t i = 0; argc > 1 && i < TXBOX_LENGTH(commands); i++) {
        if (strcmp(argv[1], commands[i].name) == 0) {
            commands[i].run();
            return 0;
        }
    }
    fail("this program is for ./dev bench to run");
}
