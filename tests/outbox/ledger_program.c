/* A consumer: ledger_program NAME TOPIC FOLLOW_UP_TOPIC. The key says how a message fares. */
#include <string.h>
#include <txbox.h>

static txbox_outcome enter(txbox_tx *tx, const txbox_message *msg, void *follow_up_topic)
{
    const char *key = txbox_message_key(msg);
    if (strcmp(key, "flaky") == 0 && txbox_attempt(tx) == 1)
        return txbox_retry(tx, "not at the first attempt");
    txbox_exec(tx, "INSERT INTO ledger (key, entry) VALUES ($1, $2)", key, txbox_message_text(msg));
    txbox_outgoing entered = {
        .topic = follow_up_topic, .key = key, .payload = txbox_text("entered")};
    txbox_publish(tx, &entered);
    return TXBOX_DONE;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    txbox_consumer *consumer = txbox_consumer_new(argv[1]);
    txbox_consumer_on(consumer, argv[2], enter, argv[3]);
    return txbox_consumer_main(consumer, 1, (char *[]){argv[0], NULL});
}
