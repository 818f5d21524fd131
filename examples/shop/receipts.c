/* Follows billing: writes a receipt for each invoice, and leaves the JSON to PostgreSQL. */
#include <txbox.h>

static txbox_outcome on_invoice_issued(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)user;
    txbox_exec(tx,
               "INSERT INTO shop.receipts "
               "SELECT * FROM jsonb_to_record($1) AS invoice (order_id bigint, cents bigint)",
               txbox_message_text(msg));
    return TXBOX_DONE;
}

int main(int argc, char **argv)
{
    txbox_consumer *consumer = txbox_consumer_new("receipts");
    txbox_consumer_on_type(consumer, "invoices", "invoice.issued", on_invoice_issued, NULL);
    return txbox_consumer_main(consumer, argc, argv);
}
