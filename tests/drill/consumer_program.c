/* The consumer under drill: consumer_program NAME TOPIC [FLAG]... See workload.sql. */
#include <txbox.h>

#include <stdlib.h>
#include <string.h>

static bool is(const txbox_message *msg, const char *type)
{
    return strcmp(txbox_message_type(msg), type) == 0;
}

static bool has_bug(txbox_tx *tx)
{
    return txbox_rows_count(txbox_query(tx, "SELECT 1 FROM bug")) > 0;
}

static txbox_outcome apply(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)user;
    int64_t number = strtoll(txbox_message_text(msg), NULL, 10), attempt = txbox_attempt(tx);

    /* The write comes first, so that each failure has something to undo. */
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
    return txbox_consumer_main(consumer, argc - 2, argv + 2);
}
