/* A consumer that writes down each message: ledger_program NAME TOPIC [FLAG]... */
#include <txbox.h>

static txbox_outcome record(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)user;
    txbox_exec(tx, "INSERT INTO entry (key, number) VALUES ($1, $2)", txbox_message_key(msg),
               txbox_message_text(msg));
    return TXBOX_DONE;
}

int main(int argc, char **argv)
{
    txbox_consumer *consumer = txbox_consumer_new(argv[1]);
    txbox_consumer_on(consumer, argv[2], record, NULL);
    return txbox_consumer_main(consumer, argc - 2, argv + 2);
}
