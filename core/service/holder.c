#include "core/service/holder.h"

#include "core/store/row.h"
#include "core/store/trip.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

/* A socket's folder would mean nothing on another machine. */
static const char *host_of(const PGconn *conn, char *own_name, size_t size)
{
    const char *host = PQhost(conn);
    bool is_local = host[0] == '/' || host[0] == '@' || host[0] == '\0';
    return is_local && gethostname(own_name, size - 1) == 0 ? own_name : host;
}

txbox_code txbox_holder_load(txbox_holder *holder, txbox_db *db, const txbox_settings *settings,
                             const char *name, const char *first_name, txbox_error *err)
{
    PGresult *rows = NULL;
    if (txbox_trip_query(db, &rows, err, "SELECT txbox.holder_id($1), current_database()::text",
                         first_name) != TXBOX_OK)
        return err->code;
    const PGconn *conn = txbox_db_conn(db);
    char own_name[HOST_NAME_MAX + 1] = "";
    snprintf(holder->id, sizeof holder->id, "%s", txbox_row_text(rows, 0, 0));
    snprintf(holder->name, sizeof holder->name, "%s on %s:%s (%s)", txbox_row_text(rows, 0, 1),
             host_of(conn, own_name, sizeof own_name), PQport(conn), name);
    PQclear(rows);
    for (char *c = holder->name; *c != '\0'; c++) {
        if (*c < ' ' || *c > '~' || *c == '\'')
            *c = '?';
    }
    if (holder->id[0] == '\0')
        return txbox_error_set(err, TXBOX_SCHEMA, "txbox.identity is empty; restore its row");
    const char *take_over = settings->consumer_take_over;
    holder->takes_over = take_over != NULL &&
                         (strcmp(take_over, holder->id) == 0 || strcmp(take_over, "always") == 0);
    return TXBOX_OK;
}
