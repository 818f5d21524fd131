/* A consumer of two topics that calls a service, and writes down each message with its call's key:
 * service_program NAME TOPIC OTHER_TOPIC idempotent|not [FLAG]... A payload of 0 is rejected. */
#include <txbox.h>

#include <string.h>

static txbox_call_outcome reply_with_key(txbox_call *call, void *argument)
{
    (void)argument;
    txbox_call_set_reply(call, txbox_call_key(call), strlen(txbox_call_key(call)));
    return TXBOX_CALL_SUCCESS;
}

static txbox_outcome charge(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)user;
    if (strcmp(txbox_message_text(msg), "0") == 0)
        return txbox_reject(tx, "nothing to charge");
    const txbox_reply *reply = txbox_dependency_call(
        tx, "gateway", &(txbox_request){.name = "charge", .run = reply_with_key});
    if (reply != NULL)
        txbox_exec(tx, "INSERT INTO charge (topic, number, call_key) VALUES ($1, $2, $3)",
                   txbox_message_topic(msg), txbox_message_text(msg), (const char *)reply->data);
    return TXBOX_DONE;
}

int main(int argc, char **argv)
{
    txbox_consumer *consumer = txbox_consumer_new(argv[1]);
    txbox_consumer_depend_on(consumer, "gateway",
                             strcmp(argv[4], "not") != 0 ? TXBOX_IDEMPOTENT : TXBOX_NOT_IDEMPOTENT);
    txbox_consumer_on(consumer, argv[2], charge, NULL);
    txbox_consumer_on(consumer, argv[3], charge, NULL);
    return txbox_consumer_main(consumer, argc - 4, argv + 4);
}
