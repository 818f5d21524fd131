/* A consumer that enters each message's number in a table. It is built against both releases, so
 * it uses only what 0.1 has. A message of type "charge" also makes a call that must not be made
 * twice, whose reply is lost if LEDGER_LOSES is the message's id. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <txbox.h>

static txbox_call_outcome charge(txbox_call *call, void *msg)
{
    printf("charged %s under %s\n", txbox_message_id(msg), txbox_call_key(call));
    fflush(stdout);
    txbox_call_set_reply(call, "receipt", strlen("receipt"));
    const char *lost_id = getenv("LEDGER_LOSES");
    bool is_lost = lost_id != NULL && strcmp(lost_id, txbox_message_id(msg)) == 0;
    return is_lost ? TXBOX_CALL_UNKNOWN : TXBOX_CALL_SUCCESS;
}

static txbox_outcome enter(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)user;
    const txbox_reply *reply = NULL;
    if (txbox_message_type(msg) != NULL && strcmp(txbox_message_type(msg), "charge") == 0) {
        txbox_request request = {.name = "charge", .run = charge, .argument = (void *)msg};
        reply = txbox_dependency_call(tx, "bank", &request);
        if (reply == NULL)
            return TXBOX_RETRY;
    }
    txbox_exec(tx,
               "INSERT INTO entry (key, number, attempt, type, note, reply) "
               "VALUES ($1, $2::text::int, $3, $4, $5, $6)",
               txbox_message_key(msg), txbox_message_text(msg), txbox_attempt(tx),
               txbox_message_type(msg), txbox_message_header(msg, "note", NULL),
               reply != NULL ? reply->data : NULL);
    return TXBOX_DONE;
}

int main(int argc, char **argv)
{
    txbox_consumer *consumer = txbox_consumer_new(getenv("LEDGER_CONSUMER"));
    txbox_consumer_depend_on(consumer, "bank", TXBOX_NOT_IDEMPOTENT);
    txbox_consumer_on(consumer, getenv("LEDGER_TOPIC"), enter, NULL);
    return txbox_consumer_main(consumer, argc, argv);
}
