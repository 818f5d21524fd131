/* A txbox consumer, with the handler that the argument `handler` names. */
#include "bench/tool/tool.h"

#include "core/base/memory.h"

#include <txbox.h>
#include <unistd.h>

enum { FAILS_ONE_IN = 100, SHARED_ROWS = 10, DEPENDENCY_US = 20000 };

#define READ_SQL "SELECT last FROM account WHERE id = $1"

static int64_t number_in(const txbox_message *msg)
{
    return payload_number(txbox_bytes_of(txbox_message_text(msg)));
}

static int64_t key_of(const txbox_message *msg)
{
    return strtoll(txbox_message_key(msg), NULL, 10);
}

static txbox_outcome update(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)user;
    txbox_exec(tx, APPLY_SQL, key_of(msg), number_in(msg));
    return TXBOX_DONE;
}

/* The failures are scattered over all keys, and come before the queued statement has run. */
static txbox_outcome failing(txbox_tx *tx, const txbox_message *msg, void *user)
{
    update(tx, msg, user);
    uint64_t scattered = (uint64_t)number_in(msg) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    if (scattered % FAILS_ONE_IN == 0 && txbox_attempt(tx) == 1)
        return txbox_retry(tx, "the first attempt fails");
    return TXBOX_DONE;
}

static txbox_outcome reading(txbox_tx *tx, const txbox_message *msg, void *user)
{
    if (txbox_rows_count(txbox_query(tx, READ_SQL, key_of(msg))) == 0)
        return txbox_reject(tx, "no such account");
    return update(tx, msg, user);
}

static txbox_outcome sharing_reads(txbox_tx *tx, const txbox_message *msg, void *user)
{
    if (txbox_rows_count(txbox_read(tx, READ_SQL, key_of(msg))) == 0)
        return txbox_reject(tx, "no such account");
    return update(tx, msg, user);
}

/* The query makes the statement run, so there is something to roll back. */
static txbox_outcome failing_late(txbox_tx *tx, const txbox_message *msg, void *user)
{
    txbox_outcome outcome = failing(tx, msg, user);
    if (outcome != TXBOX_DONE)
        txbox_query(tx, "SELECT 1");
    return outcome;
}

static txbox_outcome contending(txbox_tx *tx, const txbox_message *msg, void *user)
{
    txbox_exec(tx, "UPDATE tally SET total = total + 1 WHERE id = $1", key_of(msg) % SHARED_ROWS);
    return update(tx, msg, user);
}

static txbox_call_outcome wait_a_while(txbox_call *call, void *argument)
{
    (void)call, (void)argument;
    usleep(DEPENDENCY_US);
    return TXBOX_CALL_SUCCESS;
}

static txbox_outcome calling(txbox_tx *tx, const txbox_message *msg, void *user)
{
    txbox_request request = {.name = "wait", .run = wait_a_while};
    return txbox_dependency_call(tx, "slow", &request) ? update(tx, msg, user) : TXBOX_RETRY;
}

static txbox_outcome reading_and_calling(txbox_tx *tx, const txbox_message *msg, void *user)
{
    if (txbox_rows_count(txbox_read(tx, READ_SQL, key_of(msg))) == 0)
        return txbox_reject(tx, "no such account");
    return calling(tx, msg, user);
}

static txbox_outcome timed(txbox_tx *tx, const txbox_message *msg, void *user)
{
    txbox_exec(tx,
               "INSERT INTO arrival VALUES ($1, date_part('epoch', clock_timestamp()) * 1e6 - $2)",
               number_in(msg), payload_time_us(txbox_bytes_of(txbox_message_text(msg))));
    return update(tx, msg, user);
}

static txbox_outcome rejecting(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)msg, (void)user;
    return txbox_reject(tx, "for a replay to mend");
}

static txbox_outcome update_each(txbox_tx *tx, const txbox_message *const *msgs, size_t count,
                                 void *user)
{
    for (size_t i = 0; i < count; i++)
        update(tx, msgs[i], user);
    return TXBOX_DONE;
}

static txbox_outcome update_batch(txbox_tx *tx, const txbox_message *const *msgs, size_t count,
                                  void *user)
{
    (void)user;
    int64_t *keys = txbox_alloc(count, sizeof *keys),
            *numbers = txbox_alloc(count, sizeof *numbers);
    for (size_t i = 0; i < count; i++) {
        keys[i] = key_of(msgs[i]);
        numbers[i] = number_in(msgs[i]);
    }
    txbox_exec(tx, APPLY_BATCH_SQL, txbox_int_array(keys, count), txbox_int_array(numbers, count));
    free(keys);
    free(numbers);
    return TXBOX_DONE;
}

void run_consume(void)
{
    static const struct {
        const char *name;
        txbox_handler_fn handle;
        txbox_batch_fn handle_batch;
        bool calls;
        txbox_handler_fn on_dead;
    } handlers[] = {
        {"update", update},
        {"failing", failing},
        {"failing_late", failing_late},
        {"reading", reading},
        {"contending", contending},
        {"timed", timed},
        {"rejecting", rejecting},
        {"compensating", rejecting, .on_dead = update},
        {"sharing_reads", sharing_reads},
        {"calling", calling, .calls = true},
        {"reading_and_calling", reading_and_calling, .calls = true},
        {"update_each", .handle_batch = update_each},
        {"update_batch", .handle_batch = update_batch},
    };
    txbox_consumer *consumer = txbox_consumer_new(text_of("name"));
    for (size_t i = 0; i < TXBOX_LENGTH(handlers); i++) {
        if (strcmp(text_of("handler"), handlers[i].name) != 0)
            continue;
        if (handlers[i].calls)
            txbox_consumer_depend_on(consumer, "slow", TXBOX_IDEMPOTENT);
        if (handlers[i].handle_batch != NULL)
            txbox_consumer_on_batch(consumer, text_of("topic"), handlers[i].handle_batch, NULL);
        else
            txbox_handler_on_dead(
                txbox_consumer_on(consumer, text_of("topic"), handlers[i].handle, NULL),
                handlers[i].on_dead);
    }
    exit(txbox_consumer_main(consumer, 1, (char *[]){"consume", NULL}));
}
