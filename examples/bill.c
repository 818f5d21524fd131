/* Build with: cc bill.c $(pkg-config --cflags --libs txbox) */
#include <txbox.h>

static txbox_outcome bill(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)user;
    if (txbox_message_key(msg) == NULL)
        return txbox_reject(tx, "order has no key"); /* a dead letter, with no retries */
    txbox_exec(tx, "INSERT INTO invoice (order_id, body) VALUES ($1, $2)", txbox_message_key(msg),
               txbox_message_text(msg));
    return TXBOX_DONE;
}

int main(int argc, char **argv)
{
    txbox_consumer *consumer = txbox_consumer_new("billing");
    txbox_consumer_on(consumer, "orders", bill, NULL);
    return txbox_consumer_main(consumer, argc, argv); /* settings, signals, health, drain */
}
