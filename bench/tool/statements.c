/* What the database can do for a consumer, with no broker and no txbox in the way. */
#include "bench/tool/tool.h"

#include "core/base/memory.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <unistd.h>

enum { GROUP_SIZE = 512 };

typedef struct {
    char id[48], key[24], number[24];
} message;

typedef struct {
    PGconn *conn;
    size_t count;
    message messages[GROUP_SIZE];
} group;

static const char *const statements[][2] = {
    {"begin", "BEGIN"},
    {"look_up", "SELECT wanted FROM unnest($1::bytea[]) wanted, "
                "LATERAL (SELECT FROM claim WHERE scope = 1 AND id = wanted LIMIT 1) found"},
    {"claim", "INSERT INTO claim (scope, id, digest) VALUES (1, $1, $2)"},
    {"apply", APPLY_SQL},
    {"commit_and_chain", "COMMIT AND CHAIN"},
    {"wait_for_disk", "SET LOCAL synchronous_commit = on"},
    {"commit", "COMMIT"},

    {"claim_and_set", "INSERT INTO claim (scope, id, digest) SELECT 1, $1, $2 FROM ("
                      "SELECT set_config('txbox.cause', $3, true), "
                      "set_config('lock_timeout', '5000', true), "
                      "set_config('statement_timeout', '30000', true), "
                      "pg_advisory_xact_lock_shared(1)) settings"},
    {"check_constraints", "SET CONSTRAINTS ALL IMMEDIATE"},
    {"reset_role", "RESET ROLE"},
    {"close_cursors", "CLOSE ALL"},
    {"end_message", "CALL txbox.end_message(false)"},

    {"claim_batch", "INSERT INTO claim (scope, id, digest) "
                    "SELECT 1, * FROM unnest($1::bytea[], $2::bigint[])"},
    {"apply_batch", APPLY_BATCH_SQL},
};

static void queue(const group *self, const char *name, int count, const char *const *values)
{
    if (!PQsendQueryPrepared(self->conn, name, count, values, NULL, NULL, 0))
        fail("%s", PQerrorMessage(self->conn));
}

static void await_results(const group *self)
{
    PQpipelineSync(self->conn);
    for (bool is_synced = false; !is_synced;) {
        PGresult *result = PQgetResult(self->conn);
        is_synced =
            result != NULL && PQresultStatus(succeeded(self->conn, result)) == PGRES_PIPELINE_SYNC;
        PQclear(result);
    }
}

/* One field of every message, as the text of an array. The caller frees it. */
static char *array_of(const group *self, size_t field_offset)
{
    char *array = txbox_alloc(self->count + 1, sizeof(message)), *end = array;
    for (size_t i = 0; i < self->count; i++) {
        *end++ = i == 0 ? '{' : ',';
        end = stpcpy(end, (const char *)&self->messages[i] + field_offset);
    }
    *end = '}';
    return array;
}

/* A transaction for each message. The last one is left open. */
static void queue_each(const group *self, bool with_resets)
{
    static const char *const resets[] = {"check_constraints", "reset_role", "close_cursors",
                                         "end_message"};
    char *ids = array_of(self, offsetof(message, id));
    queue(self, "look_up", 1, (const char *[]){ids});
    await_results(self);
    free(ids);

    queue(self, "begin", 0, NULL);
    for (size_t i = 0; i < self->count; i++) {
        const message *msg = &self->messages[i];
        if (i > 0)
            queue(self, "commit_and_chain", 0, NULL);
        if (with_resets)
            queue(self, "claim_and_set", 3, (const char *[]){msg->id, msg->number, msg->id});
        else
            queue(self, "claim", 2, (const char *[]){msg->id, msg->number});
        queue(self, "apply", 2, (const char *[]){msg->key, msg->number});
        for (size_t reset = 0; with_resets && reset < TXBOX_LENGTH(resets); reset++)
            queue(self, resets[reset], 0, NULL);
    }
}

static void queue_batch(const group *self)
{
    char *ids = array_of(self, offsetof(message, id));
    char *keys = array_of(self, offsetof(message, key));
    char *numbers = array_of(self, offsetof(message, number));
    queue(self, "begin", 0, NULL);
    queue(self, "claim_batch", 2, (const char *[]){ids, numbers});
    queue(self, "apply_batch", 2, (const char *[]){keys, numbers});
    free(ids);
    free(keys);
    free(numbers);
}

/* Only a group's last commit waits for the disk. */
static void commit_group(group *self)
{
    if (number_of("batch"))
        queue_batch(self);
    else
        queue_each(self, number_of("resets"));
    queue(self, "wait_for_disk", 0, NULL);
    queue(self, "commit", 0, NULL);
    await_results(self);
    self->count = 0;
}

static void apply_share(int64_t index, int64_t connections)
{
    int64_t count = number_of("count"), keys = number_of("keys");
    group self = {connect_database()};
    for (size_t i = 0; i < TXBOX_LENGTH(statements); i++)
        prepare(self.conn, statements[i][0], statements[i][1]);
    PQenterPipelineMode(self.conn);
    for (int64_t n = 0; n < count; n++) {
        if (n % keys * connections / keys != index)
            continue;
        message *msg = &self.messages[self.count++];
        snprintf(msg->id, sizeof msg->id, "f0000000-0000-7000-8000-%012" PRIx64, (uint64_t)n);
        snprintf(msg->key, sizeof msg->key, "%" PRId64, n % keys);
        snprintf(msg->number, sizeof msg->number, "%" PRId64, n);
        if (self.count == GROUP_SIZE)
            commit_group(&self);
    }
    if (self.count > 0)
        commit_group(&self);
    PQfinish(self.conn);
}

/* Claims and applies each message, in pipelined groups. With batch=1 a group is one transaction of
 * two statements. With resets=1 each transaction also has what txbox must add to it. */
void run_statements(void)
{
    /* Given at connection, these outlast a reset. The look-up is planned while its table is empty.
     */
    setenv("PGOPTIONS",
           number_of("batch") ? ""
                              : "-c synchronous_commit=off -c enable_seqscan=off -c "
                                "plan_cache_mode=force_generic_plan",
           1);
    on_each_connection(apply_share);
    pause();
}
