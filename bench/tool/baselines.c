/* The relay and the consumer that a team would write for itself, done well. */
#include "bench/tool/broker.h"

#include "core/store/row.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

/* Takes a batch, sends it, waits for the broker, and commits. A second poller would reorder keys.
 */
void run_poll(void)
{
    const broker *to = chosen_broker();
    const char *batch = text_of("batch");
    useconds_t idle_us = (useconds_t)number_of("idle_us");
    PGconn *conn = connect_database();
    execute(conn, "SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off; "
                  "SET work_mem = '64MB'");
    prepare(conn, "take",
            "WITH taken AS (DELETE FROM outbox WHERE ctid = ANY (ARRAY("
            "    SELECT ctid FROM outbox ORDER BY seq LIMIT $1 FOR UPDATE SKIP LOCKED))"
            "  RETURNING seq, id, key, payload) "
            "SELECT id::text, key, payload FROM taken ORDER BY seq");
    for (;;) {
        execute(conn, "BEGIN");
        PGresult *rows = succeeded(conn, PQexecPrepared(conn, "take", 1, &batch, NULL, NULL, 1));
        int count = PQntuples(rows);
        for (int row = 0; row < count; row++)
            to->send(txbox_row_text(rows, row, 0), txbox_row_bytes(rows, row, 1),
                     txbox_row_bytes(rows, row, 2));
        to->confirm(0);
        PQclear(rows);
        execute(conn, "COMMIT");
        if (count == 0)
            usleep(idle_us);
    }
}

/* The least that any relay must do: read each row once, and send it. It asks for the next page
 * before it sends this one, and it neither keeps a position nor minds commit order or failures. */
void run_copy(void)
{
    const broker *to = chosen_broker();
    int64_t window = number_of("window");
    char last[24] = "0", page[24];
    snprintf(page, sizeof page, "%" PRId64, window / 8);
    PGconn *conn = connect_database();
    prepare(conn, "read",
            "SELECT id, key, payload, seq FROM txbox.outbox WHERE seq > $1 ORDER BY seq LIMIT $2");
    PQsendQueryPrepared(conn, "read", 2, (const char *[]){last, page}, NULL, NULL, 1);
    for (PGresult *rows; PQntuples(rows = succeeded(conn, PQgetResult(conn))) > 0; PQclear(rows)) {
        PQgetResult(conn);
        snprintf(last, sizeof last, "%" PRId64, txbox_row_int(rows, PQntuples(rows) - 1, 3));
        PQsendQueryPrepared(conn, "read", 2, (const char *[]){last, page}, NULL, NULL, 1);
        for (int row = 0; row < PQntuples(rows); row++)
            to->send(txbox_row_text(rows, row, 0), txbox_row_bytes(rows, row, 1),
                     txbox_row_bytes(rows, row, 2));
        to->confirm(window);
    }
    to->confirm(0);
    pause();
}

static void apply_once(PGconn *conn, const rd_kafka_message_t *record)
{
    rd_kafka_headers_t *headers;
    const void *id;
    size_t id_size;
    if (record->err || rd_kafka_message_headers(record, &headers) ||
        rd_kafka_header_get_last(headers, "id", &id, &id_size))
        fail("a record has no id: %s", rd_kafka_err2str(record->err));
    char key[24], number[24];
    snprintf(key, sizeof key, "%.*s", (int)record->key_len, (const char *)record->key);
    snprintf(number, sizeof number, "%" PRId64,
             payload_number((txbox_bytes){record->payload, record->len}));

    execute(conn, "BEGIN");
    PGresult *claim =
        succeeded(conn, PQexecPrepared(conn, "claim", 1, (const char *[]){id}, NULL, NULL, 0));
    if (strcmp(PQcmdTuples(claim), "1") == 0)
        PQclear(succeeded(
            conn, PQexecPrepared(conn, "apply", 2, (const char *[]){key, number}, NULL, NULL, 0)));
    PQclear(claim);
    execute(conn, "COMMIT");
}

static void consume_share(int64_t index, int64_t connections)
{
    PGconn *conn = connect_database();
    prepare(conn, "claim", "INSERT INTO processed (id) VALUES ($1) ON CONFLICT DO NOTHING");
    prepare(conn, "apply", APPLY_SQL);
    rd_kafka_t *reader = kafka_reader(index, connections);
    for (;;) {
        rd_kafka_message_t *record = rd_kafka_consumer_poll(reader, WAIT_LIMIT_MS);
        if (record == NULL)
            continue;
        apply_once(conn, record);
        rd_kafka_offset_store(record->rkt, record->partition, record->offset);
        rd_kafka_message_destroy(record);
    }
}

/* One transaction a message, from Kafka. Each connection has its own partitions. */
void run_textbook(void)
{
    on_each_connection(consume_share);
}
