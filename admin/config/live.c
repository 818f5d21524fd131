#include "admin/config/live.h"

#include "admin/author.h"
#include "admin/config/live.sql.h"
#include "core/base/memory.h"
#include "core/base/options.h"
#include "core/store/db_json.h"
#include "core/store/row.h"
#include "core/store/trip.h"

static txbox_code check_assignment(const txbox_live_target *target, const char *name,
                                   const char *value, txbox_setting_path *path, txbox_error *err)
{
    txbox_options *trial = txbox_options_new();
    txbox_code rc = txbox_setting_find(name, path, err);
    if (rc != TXBOX_OK)
        rc = txbox_error_set(err, TXBOX_INVALID, "%s: %s", name, err->text);
    else if (value != NULL)
        rc = txbox_options_assign(trial, TXBOX_FROM_LIVE, "not changed", name, value, err);
    txbox_options_free(trial);
    if (rc != TXBOX_OK)
        return rc;

    unsigned reader = target->relays             ? TXBOX_SETTING_RELAY
                      : target->consumer != NULL ? TXBOX_SETTING_CONSUMER
                                                 : 0;
    if (reader != 0 && !(path->setting->traits & (reader | TXBOX_SETTING_COMMON)))
        return txbox_error_set(err, TXBOX_INVALID, "%s means nothing to a %s", name,
                               target->relays ? "relay" : "consumer");
    return TXBOX_OK;
}

static txbox_code check_target(txbox_db *db, const txbox_live_target *target,
                               const txbox_setting_path *path, txbox_error *err)
{
    const char *route = path->scope == TXBOX_SCOPE_ROUTE ? path->scope_name : NULL;
    PGresult *rows = NULL;
    txbox_code rc = txbox_db_query(db, &rows, err, sql_target_exists, target->consumer,
                                   target->instance, route);
    if (rc == TXBOX_OK && !txbox_row_bool(rows, 0, 0))
        rc = txbox_error_set(err, TXBOX_NOT_FOUND,
                             "no such consumer, instance or route; to list them: txbox status");
    PQclear(rows);
    return rc;
}

static char *spell_target(const txbox_live_target *target)
{
    if (target->consumer != NULL)
        return txbox_format("consumer %s", target->consumer);
    if (target->instance != NULL)
        return txbox_format("instance %s", target->instance);
    return txbox_strdup(target->relays ? "relays" : "all");
}

/* Runs a statement that adds a version. If it adds none, the error is `nothing_to_do`. */
static txbox_code add_version(txbox_db *db, const char *sql, const txbox_value *values,
                              size_t count, const char *nothing_to_do, int64_t *version,
                              txbox_error *err)
{
    PGresult *rows = NULL;
    txbox_trip_begin(db);
    txbox_db_queue(db, "SELECT txbox.lock_settings()");
    txbox_db_queue_values(db, sql, values, count);
    txbox_trip_send(db);
    txbox_code rc = txbox_trip_finish(db, &rows, err);
    if (rc == TXBOX_OK && PQntuples(rows) == 0)
        rc = txbox_error_set(err, TXBOX_NOT_FOUND, "%s; see: txbox config history", nothing_to_do);
    if (rc == TXBOX_OK)
        *version = txbox_row_int(rows, 0, 0);
    PQclear(rows);
    return rc;
}

txbox_code txbox_live_set(txbox_db *db, const txbox_live_target *target, const char *name,
                          const char *value, const char *why, int64_t *version, txbox_error *err)
{
    txbox_setting_path path;
    if (check_assignment(target, name, value, &path, err) != TXBOX_OK ||
        (value != NULL && check_target(db, target, &path, err) != TXBOX_OK))
        return err->code;

    char *whom = spell_target(target), *setting = txbox_setting_spell(&path);
    char *author = txbox_author();
    txbox_code rc =
        add_version(db, TXBOX_STATEMENT(sql_change_setting, whom, setting, value, author, why),
                    "that was not set for those processes", version, err);
    free(author);
    free(setting);
    free(whom);
    return rc;
}

txbox_code txbox_live_roll_back(txbox_db *db, int64_t to, const char *why, int64_t *version,
                                txbox_error *err)
{
    char *author = txbox_author();
    txbox_code rc = add_version(db, TXBOX_STATEMENT(sql_roll_back_settings, to, author, why),
                                "there is no such version to go back to", version, err);
    free(author);
    return rc;
}

txbox_code txbox_live_history(txbox_db *db, json_t **versions, txbox_error *err)
{
    return txbox_db_query_json(db, versions, err, sql_settings_history);
}
