#include "core/service/live_settings.h"

#include "core/base/log.h"
#include "core/base/memory.h"
#include "core/base/options.h"

#include <ctype.h>

/* Version 0.1 stored ambiguous units such as 5M, and read them in lower case. Dropping one could
 * lift a rate limit, so it keeps that reading. A retention does not, since minutes in place of
 * months would forget ids and messages. */
static bool assign_as_stored(txbox_options *live, const char *place, const char *name,
                             const char *value)
{
    if (strcmp(name, "claim.retention") == 0 || strcmp(name, "relay.keep") == 0)
        return false;
    char *lower = txbox_strdup(value);
    for (char *c = lower; *c != '\0'; c++)
        *c = (char)tolower((unsigned char)*c);
    txbox_code rc =
        txbox_options_assign(live, TXBOX_FROM_LIVE, place, name, lower, &(txbox_error){0});
    free(lower);
    return rc == TXBOX_OK;
}

txbox_code txbox_live_settings_load(txbox_db *db, txbox_options *options, const char *consumer,
                                    const char *instance, txbox_error *err)
{
    PGresult *rows = NULL;
    if (txbox_db_query(db, &rows, err,
                       "SELECT format('live version %s, for %s', version, target), name, value "
                       "FROM txbox.live_settings($1, $2)",
                       consumer, instance) != TXBOX_OK)
        return txbox_error_wrap(err, "read live settings");

    txbox_options *live = txbox_options_new();
    for (int row = 0; row < PQntuples(rows); row++) {
        txbox_error refusal;
        const char *place = PQgetvalue(rows, row, 0), *name = PQgetvalue(rows, row, 1);
        const char *value = PQgetvalue(rows, row, 2);
        if (txbox_options_assign(live, TXBOX_FROM_LIVE, place, name, value, &refusal) == TXBOX_OK)
            continue;
        if (assign_as_stored(live, place, name, value))
            txbox_log(TXBOX_LOG_WARN, "settings.ambiguous", NULL,
                      "%s. For now it is read in lower case", refusal.text);
        else
            txbox_log(TXBOX_LOG_WARN, "settings.skipped", NULL, "%s", refusal.text);
    }
    PQclear(rows);
    txbox_options_replace_live(options, live);
    return TXBOX_OK;
}
