/* Importing JSON Lines. Every field is checked here, so that an error can name its line. */
#include "admin/dlq/importer.h"
#include "core/base/identity.h"
#include "core/base/json_lines.h"
#include "core/base/message_json.h"
#include "core/base/text.h"
#include "core/base/timestamp.h"

#include <inttypes.h>

enum { TEXT_MAX = 4096, HISTORY_MAX = 20 };

typedef enum { ELSEWHERE, TEXT, COUNT, TIME, TRUTH, HISTORY } field_kind;

typedef struct {
    const char *name;
    field_kind kind;
} field;

static const field letter_fields[] = {
    {"consumer", ELSEWHERE},
    {"route", ELSEWHERE},
    {"id", ELSEWHERE},
    {"topic", ELSEWHERE},
    {"key", ELSEWHERE},
    {"type", ELSEWHERE},
    {"headers", ELSEWHERE},
    {"payload", ELSEWHERE},
    {"published_at", ELSEWHERE},
    {"reason", TEXT},
    {"sqlstate", TEXT},
    {"error", TEXT},
    {"attempts", COUNT},
    {"failed_at", TIME},
    {"edited", TRUTH},
    {"history", HISTORY},
    {0},
};

static const field history_fields[] = {
    {"at", TIME},
    {"attempt", COUNT},
    {"reason", TEXT},
    {"sqlstate", TEXT},
    {"error", TEXT},
    {"by", TEXT},
    {0},
};

static txbox_code clean_time(const char *text, json_t **clean, txbox_error *err)
{
    int64_t us = 0;
    if (txbox_timestamp_parse(text, &us, err) != TXBOX_OK)
        return err->code;
    txbox_buffer moment = {0};
    txbox_timestamp_print(&moment, us);
    *clean = json_string(moment.data);
    txbox_buffer_free(&moment);
    return TXBOX_OK;
}

static txbox_code clean_value(json_t *value, field_kind kind, json_t **clean, txbox_error *err)
{
    static const char *const wanted[] = {
        [TEXT] = "a string",       [COUNT] = "a whole number from 0",          [TIME] = "a string",
        [TRUTH] = "true or false", [HISTORY] = "up to 20 objects in an array",
    };
    json_int_t number = json_integer_value(value);
    if (kind == TIME && json_is_string(value))
        return clean_time(json_string_value(value), clean, err);
    if (kind == TEXT && json_is_string(value))
        *clean = txbox_importer_text(
            (txbox_bytes){json_string_value(value), json_string_length(value)}, TEXT_MAX);
    else if ((kind == COUNT && json_is_integer(value) && number >= 0 && number <= INT32_MAX) ||
             (kind == TRUTH && json_is_boolean(value)) ||
             (kind == HISTORY && json_is_array(value) && json_array_size(value) <= HISTORY_MAX))
        *clean = json_incref(value);
    else
        return txbox_error_set(err, TXBOX_INVALID, "must be %s", wanted[kind]);
    return TXBOX_OK;
}

/* Copies the fields that are set. An unknown one is refused: it may be a mistyped "key". */
static txbox_code clean_fields(json_t *object, const field *fields, json_t *clean, txbox_error *err)
{
    for (void *at = json_object_iter(object); at != NULL; at = json_object_iter_next(object, at)) {
        const char *name = json_object_iter_key(at);
        json_t *value = json_object_iter_value(at), *cleaned = NULL;
        const field *known = fields;
        while (known->name != NULL && strcmp(known->name, name) != 0)
            known++;
        if (known->name == NULL) {
            txbox_nearest nearest = {.word = name};
            for (known = fields; known->name != NULL; known++)
                txbox_nearest_offer(&nearest, known->name);
            return txbox_error_set(err, TXBOX_INVALID,
                                   "\"%.40s\" is no field of an export; the nearest is \"%s\"",
                                   name, nearest.best);
        }
        if (known->kind == ELSEWHERE || json_is_null(value))
            continue;
        if (clean_value(value, known->kind, &cleaned, err) != TXBOX_OK)
            return txbox_error_wrap(err, "%s", name);
        json_object_set_new(clean, name, cleaned);
    }
    return TXBOX_OK;
}

static txbox_code read_failure(json_t *line, json_t *failure, txbox_error *err)
{
    json_object_set_new(failure, "reason", json_string("imported"));
    if (clean_fields(line, letter_fields, failure, err) != TXBOX_OK)
        return err->code;

    json_t *history = json_object_get(failure, "history");
    for (size_t i = 0; i < json_array_size(history); i++) {
        json_t *entry = json_array_get(history, i), *clean = json_object();
        txbox_code rc = json_is_object(entry)
                            ? clean_fields(entry, history_fields, clean, err)
                            : txbox_error_set(err, TXBOX_INVALID, "must hold objects");
        json_array_set_new(history, i, clean);
        if (rc != TXBOX_OK)
            return txbox_error_wrap(err, "history");
    }
    return TXBOX_OK;
}

static txbox_code read_owner(const txbox_dlq_import *import, const json_t *line,
                             txbox_importer_letter *letter, txbox_error *err)
{
    const char *consumer = import->consumer, *route = import->route;
    if (consumer == NULL && route == NULL) {
        consumer = json_string_value(json_object_get(line, "consumer"));
        route = json_string_value(json_object_get(line, "route"));
    }
    if ((consumer == NULL) == (route == NULL))
        return txbox_error_set(err, TXBOX_INVALID,
                               "it must name one \"consumer\" or \"route\"; or add --consumer");
    letter->kind = consumer != NULL ? "consumer" : "route";
    letter->owner = consumer != NULL ? consumer : route;
    return txbox_importer_check_owner(letter->owner, err);
}

/* An edited payload says nothing of the original, whose redelivery must stay a duplicate. */
static int64_t digest_of(const txbox_dlq_import *import, const txbox_importer_letter *letter)
{
    txbox_identity identity = {0};
    txbox_identity_read(&identity, import->settings, letter->message);
    txbox_identity_free(&identity);
    return json_is_true(json_object_get(letter->failure, "edited")) ? 0 : identity.digest;
}

static txbox_code import_line(txbox_importer *importer, const txbox_dlq_import *import,
                              json_t *line, txbox_error *err)
{
    txbox_message *msg = NULL;
    json_t *failure = json_object();
    txbox_importer_letter letter = {.failure = failure};
    if (import->topic != NULL)
        json_object_set_new(line, "topic", json_string_nocheck(import->topic));

    txbox_code rc = read_failure(line, failure, err);
    if (rc == TXBOX_OK)
        rc = read_owner(import, line, &letter, err);
    if (rc == TXBOX_OK)
        rc = txbox_message_from_json(line, &msg, err);
    if (rc == TXBOX_OK && msg->id.size == 0)
        rc = txbox_error_set(err, TXBOX_INVALID, "the id is empty");
    if (rc == TXBOX_OK) {
        letter.message = msg;
        letter.digest = digest_of(import, &letter);
        rc = txbox_importer_add(importer, &letter, err);
    }
    json_decref(failure);
    free(msg);
    return rc;
}

static txbox_code import_lines(txbox_importer *importer, const txbox_dlq_import *import, FILE *file,
                               txbox_error *err)
{
    txbox_json_lines lines = {.file = file};
    txbox_code rc = txbox_importer_begin(importer, err);
    for (json_t *line = NULL; rc == TXBOX_OK; json_decref(line)) {
        rc = txbox_json_lines_next(&lines, &line, err);
        if (line == NULL)
            break;
        rc = import_line(importer, import, line, err);
    }
    if (rc == TXBOX_INVALID)
        txbox_error_wrap(err, "nothing was imported: %.200s, line %" PRId64, import->source,
                         lines.line);
    txbox_json_lines_free(&lines);
    return rc;
}

txbox_code txbox_dlq_import_file(txbox_db *db, const txbox_dlq_import *import, FILE *file,
                                 bool dry_run, txbox_dlq_import_counts *counts, txbox_error *err)
{
    txbox_importer importer;
    txbox_code rc = txbox_importer_init(&importer, db, import, err);
    if (rc == TXBOX_OK)
        rc = txbox_importer_end(&importer, import_lines(&importer, import, file, err), dry_run,
                                counts, err);
    txbox_importer_free(&importer);
    return rc;
}
