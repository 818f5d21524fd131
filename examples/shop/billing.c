/* Turns each order into an invoice, and publishes that it did so in the same transaction. */
#include <jansson.h>
#include <txbox.h>

typedef struct {
    json_int_t id, cents;
    const char *customer, *country;
} order;

static txbox_outcome issue_invoice(txbox_tx *tx, const order *o)
{
    const txbox_rows *rate =
        txbox_query(tx, "SELECT percent FROM shop.tax_rates WHERE country = $1", o->country);
    if (rate == NULL)
        return TXBOX_RETRY; /* txbox keeps the database's error as the reason */
    if (txbox_rows_count(rate) == 0)
        return txbox_retry(tx, "no tax rate for %s", o->country);

    const txbox_rows *invoice =
        txbox_query(tx,
                    "INSERT INTO shop.invoices (order_id, customer, cents, tax_cents) "
                    "VALUES ($1, $2, $3::bigint, round($3::bigint * $4 / 100.0)) "
                    "RETURNING to_jsonb(invoices)",
                    o->id, o->customer, o->cents, txbox_rows_int(rate, 0, 0));
    txbox_publish(tx, &(txbox_outgoing){.topic = "invoices",
                                        .key = o->customer,
                                        .type = "invoice.issued",
                                        .payload = txbox_text(txbox_rows_text(invoice, 0, 0))});
    return TXBOX_DONE;
}

static txbox_outcome on_order_placed(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)user;
    order o;
    size_t size;
    json_error_t error;
    const char *payload = txbox_message_payload(msg, &size);
    json_t *json = json_loadb(payload, size, 0, &error);
    bool valid = json != NULL &&
                 json_unpack_ex(json, &error, 0, "{s:I, s:I, s:s, s:s}", "id", &o.id, "cents",
                                &o.cents, "customer", &o.customer, "country", &o.country) == 0;

    /* No retry would mend a malformed order. */
    txbox_outcome outcome =
        valid ? issue_invoice(tx, &o) : txbox_reject(tx, "not an order: %s", error.text);
    json_decref(json);
    return outcome;
}

int main(int argc, char **argv)
{
    txbox_consumer *consumer = txbox_consumer_new("billing");
    txbox_consumer_on_type(consumer, "orders", "order.placed", on_order_placed, NULL);
    return txbox_consumer_main(consumer, argc, argv);
}
