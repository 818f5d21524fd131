/* A user's handler: handler CONSUMER TOPIC. */
#include <txbox.h>

static txbox_outcome keep(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)user;
    txbox_exec(tx, "INSERT INTO kept VALUES ($1)", txbox_message_text(msg));
    return TXBOX_DONE;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    txbox_consumer *consumer = txbox_consumer_new(argv[1]);
    txbox_consumer_on(consumer, argv[2], keep, NULL);
    return txbox_consumer_main(consumer, 1, argv);
}
