/* A consumer whose faults can be fixed while it runs. Usage: billing_program NAME TOPIC [FLAGS]
 *
 * A payload is a total. The table `fault` says which kinds of order fail, and a message's type is
 * its kind. */
#include <string.h>
#include <txbox.h>

static txbox_outcome bill(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)user;
    const char *id = txbox_message_id(msg), *kind = txbox_message_type(msg);
    const txbox_rows *faults = txbox_query(tx, "SELECT FROM fault WHERE kind = $1", kind);
    if (txbox_rows_count(faults) > 0 && strcmp(kind, "unknown_customer") == 0)
        return txbox_reject(tx, "order %s has no customer", id);
    if (txbox_rows_count(faults) > 0)
        return txbox_retry(tx, "HTTP 503 from tax service for %s", id);
    txbox_exec(tx, "INSERT INTO invoice (id, key, total) VALUES ($1, $2, $3)", id,
               txbox_message_key(msg), txbox_message_text(msg));
    return TXBOX_DONE;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    txbox_consumer *consumer = txbox_consumer_new(argv[1]);
    txbox_consumer_on(consumer, argv[2], bill, NULL);
    return txbox_consumer_main(consumer, argc - 2, argv + 2);
}
