#include "core/service/live_settings.h"

#include "core/base/log.h"
#include "core/base/options.h"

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
        if (txbox_options_assign(live, TXBOX_FROM_LIVE, PQgetvalue(rows, row, 0),
                                 PQgetvalue(rows, row, 1), PQgetvalue(rows, row, 2),
                                 &refusal) != TXBOX_OK)
            txbox_log(TXBOX_LOG_WARN, "settings.skipped", NULL, "%s", refusal.text);
    }
    PQclear(rows);
    txbox_options_replace_live(options, live);
    return TXBOX_OK;
}
