/* The programs that the benchmark runs: bench_tool COMMAND NAME=VALUE...
 *
 * Each does one job in one process, and exits at its first error. Only `consume` sends, receives or
 * queries through txbox. */
#pragma once

#include "core/base/bytes.h"

#include <libpq-fe.h>

_Noreturn void fail(const char *format, ...) TXBOX_PRINTF(1);

/* The value of an argument, which must be there. */
const char *text_of(const char *name);
int64_t number_of(const char *name);

/* A payload opens with the message's number and the time of writing in microseconds, both padded
 * with zeros. Its key is its number modulo the count of keys. */
enum { NUMBER_DIGITS = 12, TIME_DIGITS = 16 };
int64_t payload_number(txbox_bytes payload);
int64_t payload_time_us(txbox_bytes payload);

/* What every consumer does with a message. $1 is the key, and $2 the number. */
#define APPLY_SQL                                                                             \
    "UPDATE account SET applied = applied + 1, in_order = in_order AND last < $2, last = $2 " \
    "WHERE id = $1"

/* The same for many messages, in their order. $1 is an array of keys, and $2 one of numbers. */
#define APPLY_BATCH_SQL                                                                       \
    "UPDATE account SET applied = applied + messages, "                                       \
    "in_order = in_order AND last < lowest AND all_rise, last = highest "                     \
    "FROM (SELECT key, count(*) AS messages, min(n) AS lowest, max(n) AS highest, "           \
    "bool_and(rises IS NOT false) AS all_rise "                                               \
    "FROM (SELECT key, n, n > lag(n) OVER (PARTITION BY key ORDER BY place) AS rises "        \
    "FROM unnest($1::bigint[], $2::bigint[]) WITH ORDINALITY given (key, n, place)) message " \
    "GROUP BY key) by_key WHERE id = key"

PGconn *connect_database(void);
PGresult *succeeded(PGconn *conn, PGresult *result);
void execute(PGconn *conn, const char *sql);
void prepare(PGconn *conn, const char *name, const char *sql);

/* Runs `work` on as many threads as the argument `connections` says, and waits for them. */
void on_each_connection(void (*work)(int64_t index, int64_t connections));

void run_create(void);
void run_delete(void);
void run_depth(void);
void run_verify(void);
void run_produce(void);
void run_poll(void);
void run_copy(void);
void run_textbook(void);
void run_statements(void);
void run_consume(void);
void run_delay(void);
