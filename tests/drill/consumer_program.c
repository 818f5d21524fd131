/* The consumer under drill: consumer_program NAME TOPIC [FLAG]... See workload.sql.
 * With $DRILL_GATEWAY, some messages make a call, which adds their id to that file. */
#include "steps.h"

#include <txbox.h>

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Each message draws one of these lots, by its id. Most do nothing more. */
enum { CALLS_FIRST, CALLS_LAST, HAS_LAST_STATEMENT, LOTS = 29 };
enum { CALL_US = 2000 };

static const char *gateway;

static unsigned lot_of(const txbox_message *msg)
{
    unsigned sum = 0;
    for (const char *c = txbox_message_id(msg); *c != '\0'; c++)
        sum = 31 * sum + (unsigned char)*c;
    return sum % LOTS;
}

static bool is(const txbox_message *msg, const char *type)
{
    return strcmp(txbox_message_type(msg), type) == 0;
}

static bool has_bug(txbox_tx *tx)
{
    return txbox_rows_count(txbox_query(tx, "SELECT 1 FROM bug")) > 0;
}

static void freeze_if_asked(const char *step)
{
    char path[512];
    snprintf(path, sizeof path, FREEZE_REQUEST, gateway, (int)getpid(), step);
    if (unlink(path) == 0)
        raise(SIGSTOP);
}

static txbox_call_outcome charge(txbox_call *call, void *msg)
{
    char line[128];
    int size = snprintf(line, sizeof line, "%s\n", txbox_message_id(msg));
    int fd = open(gateway, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fd < 0 || write(fd, line, (size_t)size) != size)
        abort();
    close(fd);
    freeze_if_asked(IN_CALL);
    usleep(CALL_US);
    txbox_call_set_reply(call, CALL_REPLY, strlen(CALL_REPLY));
    return TXBOX_CALL_SUCCESS;
}

/* False if the attempt is over. */
static bool call_gateway(txbox_tx *tx, const txbox_message *msg)
{
    if (gateway == NULL)
        return true;
    const txbox_rows *settled =
        txbox_read(tx, "SELECT FROM settled WHERE id = $1", txbox_message_id(msg));
    if (txbox_rows_count(settled) > 0)
        return true;
    freeze_if_asked(BEFORE_CALL);
    txbox_request request = {.name = CALL_NAME, .run = charge, .argument = (void *)msg};
    if (txbox_dependency_call(tx, "gateway", &request) == NULL)
        return false;
    freeze_if_asked(AFTER_CALL);
    return true;
}

static txbox_outcome apply(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)user;
    int64_t number = strtoll(txbox_message_text(msg), NULL, 10), attempt = txbox_attempt(tx);
    unsigned lot = lot_of(msg);

    /* One type must reuse the reply of an attempt that failed. The other calls only in a retry. */
    bool calls_first = is(msg, "sql_error") || (lot == CALLS_FIRST && !is(msg, "retries"));
    bool calls_last = !calls_first && (lot == CALLS_LAST || is(msg, "retries"));
    if (gateway != NULL && attempt == 3)
        freeze_if_asked(IN_RETRY);
    if (calls_first && !call_gateway(tx, msg))
        return TXBOX_RETRY;

    /* The write comes before the failures, so that each has something to undo. */
    txbox_exec(
        tx, "INSERT INTO applied (id, key, number, type, attempt) VALUES ($1, $2, $3, $4, $5)",
        txbox_message_id(msg), txbox_message_key(msg), number, txbox_message_type(msg), attempt);
    if (is(msg, "marker"))
        txbox_exec(tx, "INSERT INTO marker VALUES ($1, $2)", txbox_message_key(msg), number);
    if (is(msg, "forwards"))
        txbox_publish(
            tx, &(txbox_outgoing){
                    .topic = txbox_rows_text(txbox_query(tx, "SELECT name FROM next_topic"), 0, 0),
                    .key = txbox_message_key(msg),
                    .type = "forwarded"});
    if (is(msg, "sql_error") && attempt < 2)
        txbox_exec(tx, "SELECT fail()");
    if (is(msg, "retries") && attempt < 3)
        return txbox_retry(tx, "not yet");
    if (is(msg, "fatal") && has_bug(tx))
        abort();
    if (is(msg, "poison") && has_bug(tx)) {
        txbox_set_reason(tx, "bug");
        return txbox_reject(tx, "the handler has a bug");
    }
    if (calls_last && !call_gateway(tx, msg))
        return TXBOX_RETRY;
    if (lot == HAS_LAST_STATEMENT)
        txbox_exec(tx, "SELECT $1::text", LAST_STATEMENT);
    return TXBOX_DONE;
}

static txbox_outcome follow(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)user;
    txbox_exec(tx, "INSERT INTO followed (id, type) VALUES ($1, $2)", txbox_message_id(msg),
               txbox_message_type(msg));
    return TXBOX_DONE;
}

int main(int argc, char **argv)
{
    txbox_consumer *consumer = txbox_consumer_new(argv[1]);
    txbox_consumer_on(consumer, argv[2], getenv("DRILL_FOLLOWS") != NULL ? follow : apply, NULL);
    gateway = getenv("DRILL_GATEWAY");
    if (gateway != NULL)
        txbox_consumer_depend_on(consumer, "gateway", TXBOX_NOT_IDEMPOTENT);
    return txbox_consumer_main(consumer, argc - 2, argv + 2);
}
