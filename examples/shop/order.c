/* Takes orders. Each is saved and published in one transaction, so both happen or neither does. */
#include <libpq-fe.h>
#include <stdio.h>
#include <stdlib.h>
#include <txbox.h>

enum { COLUMN_MESSAGE_ID, COLUMN_JSON };

/* Returns false, for `ok || failed(why)`. */
static bool failed(const char *why)
{
    fprintf(stderr, "shop-order: %s\n", why);
    return false;
}

static bool run(PGconn *db, const char *sql)
{
    PGresult *result = PQexec(db, sql);
    bool ok = PQresultStatus(result) == PGRES_COMMAND_OK;
    PQclear(result);
    return ok || failed(PQerrorMessage(db));
}

static bool publish(PGconn *db, const char *customer, const PGresult *order)
{
    txbox_error err;
    txbox_outgoing placed = {.topic = "orders",
                             .key = customer,
                             .type = "order.placed",
                             .id = PQgetvalue(order, 0, COLUMN_MESSAGE_ID),
                             .payload = txbox_text(PQgetvalue(order, 0, COLUMN_JSON))};
    return txbox_publish_on(db, &placed, NULL, &err) == TXBOX_OK || failed(err.text);
}

static bool place_order(PGconn *db, const char *customer, const char *country, const char *cents)
{
    if (!run(db, "BEGIN"))
        return false;
    PGresult *order =
        PQexecParams(db,
                     "INSERT INTO shop.orders (customer, country, cents) VALUES ($1, $2, $3) "
                     "RETURNING 'order-' || id, to_jsonb(orders)",
                     3, NULL, (const char *[]){customer, country, cents}, NULL, NULL, 0);
    bool saved = PQresultStatus(order) == PGRES_TUPLES_OK || failed(PQerrorMessage(db));
    bool placed = saved && publish(db, customer, order) && run(db, "COMMIT");
    if (placed)
        printf("placed %s\n", PQgetvalue(order, 0, COLUMN_MESSAGE_ID));
    PQclear(order);
    return placed;
}

int main(int argc, char **argv)
{
    const char *url = getenv("TXBOX_DATABASE_URL");
    if (argc < 4 || url == NULL) {
        fputs("Usage: TXBOX_DATABASE_URL=... shop-order CUSTOMER COUNTRY CENTS...\n", stderr);
        return 2;
    }
    PGconn *db = PQconnectdb(url);
    bool ok = PQstatus(db) == CONNECTION_OK || failed(PQerrorMessage(db));
    for (int i = 3; ok && i < argc; i++)
        ok = place_order(db, argv[1], argv[2], argv[i]);
    PQfinish(db);
    return ok ? 0 : 1;
}
