#include "admin/route.h"

#include "admin/author.h"
#include "admin/route.sql.h"
#include "core/base/clock.h"
#include "core/base/memory.h"
#include "core/base/setting_table.h"
#include "core/base/text.h"
#include "core/store/db_json.h"
#include "core/store/params.h"
#include "core/store/row.h"
#include "core/store/trip.h"

#include <inttypes.h>

enum {
    NAME_LENGTH_MAX = 63,
    PATTERNS_MAX = 100,
    PATTERN_LENGTH_MAX = 250,
    CHANGE_TIMEOUT_MS = 10 * 60 * 1000, /* some read the whole outbox */
};

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"

txbox_code txbox_routes_list(txbox_db *db, json_t **listing, txbox_error *err)
{
    return txbox_db_query_json(db, listing, err, sql_list_routes);
}

/* Names are compared as settings compare them. */
static txbox_code find(txbox_db *db, const char *name, int64_t *id, txbox_error *err)
{
    PGresult *rows;
    if (txbox_db_query(db, &rows, err, "SELECT id, name FROM txbox.route") != TXBOX_OK)
        return err->code;
    *id = 0;
    txbox_nearest nearest = {.word = name};
    for (int row = 0; row < PQntuples(rows); row++) {
        if (txbox_setting_names_match(name, txbox_row_text(rows, row, 1)))
            *id = txbox_row_int(rows, row, 0);
        txbox_nearest_offer(&nearest, txbox_row_text(rows, row, 1));
    }
    if (*id == 0)
        txbox_error_set(err, TXBOX_NOT_FOUND, "there is no route \"%.80s\"%s%s", name,
                        nearest.best ? "; the nearest is " : "", nearest.best ? nearest.best : "");
    PQclear(rows);
    return *id != 0 ? TXBOX_OK : TXBOX_NOT_FOUND;
}

static txbox_code check_pattern(const char *pattern, txbox_error *err)
{
    static const char allowed[] = LOWER DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ._-*";
    const char *body = pattern + (pattern[0] == '!');
    size_t length = strlen(body);
    if (length > 0 && length <= PATTERN_LENGTH_MAX && strspn(body, allowed) == length)
        return TXBOX_OK;
    return txbox_error_set(err, TXBOX_INVALID,
                           "\"%.60s\" is not a topic pattern: use letters, digits and . _ -, with "
                           "* for any text, as in orders.* or !orders.test",
                           pattern);
}

static txbox_code parse_topics(const char *topics, txbox_array *patterns, txbox_error *err)
{
    char *list = txbox_strdup(topics), *rest = NULL;
    bool includes_any = false;
    txbox_code rc = TXBOX_OK;
    for (char *pattern = strtok_r(list, ", \t\r\n", &rest); pattern != NULL && rc == TXBOX_OK;
         pattern = strtok_r(NULL, ", \t\r\n", &rest)) {
        rc = check_pattern(pattern, err);
        includes_any |= pattern[0] != '!';
        txbox_array_add_text(patterns, pattern);
    }
    free(list);
    if (rc == TXBOX_OK && !includes_any)
        return txbox_error_set(err, TXBOX_INVALID,
                               "these patterns match no topic; to take all but some, write "
                               "'*,!audit.*'");
    if (rc == TXBOX_OK && patterns->count > PATTERNS_MAX)
        return txbox_error_set(err, TXBOX_INVALID, "more than %d topic patterns", PATTERNS_MAX);
    return rc;
}

/* Queue the change after this. */
static void begin(txbox_db *db, const char *action, txbox_route_change change, const char *detail)
{
    txbox_trip_begin(db);
    char *author = txbox_author();
    txbox_db_queue(db, sql_audit_route, author, action, change.why, change.name, detail);
    free(author);
}

static txbox_code commit(txbox_db *db, PGresult **rows, txbox_error *err)
{
    txbox_trip_send(db);
    txbox_db_set_deadline(db, txbox_now_ms() + CHANGE_TIMEOUT_MS);
    txbox_code rc = txbox_trip_finish(db, rows, err);
    txbox_db_set_deadline(db, 0);
    return rc;
}

static txbox_code check_new_name(txbox_db *db, const char *name, txbox_error *err)
{
    size_t length = strlen(name);
    if (length > NAME_LENGTH_MAX || strspn(name, LOWER) == 0 ||
        strspn(name, LOWER DIGITS "_-") < length)
        return txbox_error_set(err, TXBOX_INVALID,
                               "a route's name is a lower-case letter and then up to %d letters, "
                               "digits, _ or -",
                               NAME_LENGTH_MAX - 1);
    int64_t id;
    txbox_code rc = find(db, name, &id, err);
    if (rc == TXBOX_OK)
        return txbox_error_set(err, TXBOX_INVALID,
                               "there is already a route %s; to change it: txbox route set", name);
    return rc == TXBOX_NOT_FOUND ? TXBOX_OK : rc;
}

txbox_code txbox_routes_add(txbox_db *db, txbox_route_change change, const char *topics,
                            bool from_start, txbox_route_broker broker, txbox_error *err)
{
    txbox_array patterns = {0};
    txbox_code rc = check_new_name(db, change.name, err);
    if (rc == TXBOX_OK)
        rc = parse_topics(topics, &patterns, err);
    if (rc == TXBOX_OK) {
        begin(db, "add", change, topics);
        txbox_db_queue(db, "SELECT txbox.add_route($1, $2::text[], $3, $4)", change.name,
                       txbox_array_value(&patterns), from_start,
                       txbox_bool(broker != TXBOX_BROKER_SHARED));
        rc = commit(db, NULL, err);
    }
    txbox_array_free(&patterns);
    return rc;
}

txbox_code txbox_routes_set(txbox_db *db, txbox_route_change change, const char *topics,
                            txbox_route_broker broker, txbox_error *err)
{
    int64_t id = 0;
    txbox_array patterns = {0};
    txbox_code rc = find(db, change.name, &id, err);
    if (rc == TXBOX_OK && topics != NULL)
        rc = parse_topics(topics, &patterns, err);
    if (rc == TXBOX_OK) {
        static const char *const brokers[] = {"", " own broker", " shared broker"};
        char *detail = txbox_format("%s%s", topics != NULL ? topics : "", brokers[broker]);
        begin(db, "set", change, detail + (topics == NULL));
        free(detail);
        if (topics != NULL)
            txbox_db_queue(db, "SELECT txbox.set_route_topics($1, $2::text[])", id,
                           txbox_array_value(&patterns));
        if (broker != TXBOX_BROKER_AS_IT_IS)
            txbox_db_queue(db, "UPDATE txbox.route SET own_broker = $2 WHERE id = $1", id,
                           txbox_bool(broker == TXBOX_BROKER_OWN));
        rc = commit(db, NULL, err);
    }
    txbox_array_free(&patterns);
    return rc;
}

txbox_code txbox_routes_pause(txbox_db *db, txbox_route_change change, bool paused,
                              txbox_error *err)
{
    int64_t id = 0;
    if (find(db, change.name, &id, err) != TXBOX_OK)
        return err->code;
    begin(db, paused ? "pause" : "resume", change, NULL);
    txbox_db_queue(db, "UPDATE txbox.route SET paused = $2 WHERE id = $1", id, paused);
    return commit(db, NULL, err);
}

txbox_code txbox_routes_plan_rewind(txbox_db *db, const txbox_rewind *rewind, json_t **plan,
                                    txbox_error *err)
{
    int64_t id = 0;
    if (find(db, rewind->change.name, &id, err) != TXBOX_OK)
        return err->code;
    txbox_db_set_deadline(db, txbox_now_ms() + CHANGE_TIMEOUT_MS);
    txbox_code rc =
        txbox_db_query_json(db, plan, err, sql_plan_rewind, id, rewind->since_us, rewind->topic);
    txbox_db_set_deadline(db, 0);
    return rc;
}

txbox_code txbox_routes_rewind(txbox_db *db, const txbox_rewind *rewind, txbox_error *err)
{
    int64_t id = 0;
    if (find(db, rewind->change.name, &id, err) != TXBOX_OK)
        return err->code;
    begin(db, "rewind", rewind->change, rewind->topic);
    txbox_db_queue(db, "SELECT txbox.rewind_route($1, txbox.start_of($2), $3)", id,
                   rewind->since_us, rewind->topic);
    return commit(db, NULL, err);
}

txbox_code txbox_routes_remove(txbox_db *db, txbox_route_change change, bool discards,
                               int64_t *unsent, txbox_error *err)
{
    int64_t id = 0;
    if (find(db, change.name, &id, err) != TXBOX_OK)
        return err->code;
    char *author = txbox_author();
    txbox_trip_begin(db);
    txbox_db_queue(db, sql_remove_route, id, discards, author, change.why, change.name);
    free(author);
    PGresult *rows;
    if (commit(db, &rows, err) != TXBOX_OK)
        return err->code;
    *unsent = txbox_row_int(rows, 0, 0);
    PQclear(rows);
    if (*unsent == 0 || discards)
        return TXBOX_OK;
    return txbox_error_set(err, TXBOX_INVALID,
                           "route %s has yet to send %" PRId64 " pending or parked message%s; let "
                           "it catch up, or give them up for good with --discard",
                           change.name, *unsent, *unsent == 1 ? "" : "s");
}

txbox_code txbox_routes_discard_unrouted(txbox_db *db, const char *why, txbox_error *err)
{
    begin(db, "discard-unrouted", (txbox_route_change){.why = why}, "all so far");
    txbox_db_queue(db, "SELECT txbox.discard_unrouted()");
    return commit(db, NULL, err);
}
