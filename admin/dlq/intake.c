#include "admin/dlq/intake.h"

#include "admin/dlq/intake.sql.h"
#include "core/base/identity.h"
#include "core/base/text.h"
#include "core/base/timestamp.h"
#include "core/store/row.h"

enum { BATCH_BYTES = 4 * 1024 * 1024, OWNER_MAX = 255, SOURCE_MAX = 500 };

txbox_code txbox_intake_check_owner(const char *name, txbox_error *err)
{
    txbox_bytes bytes = txbox_bytes_of(name);
    if (bytes.size == 0 || bytes.size > OWNER_MAX || !txbox_text_is_valid(bytes))
        return txbox_error_set(err, TXBOX_INVALID,
                               "a consumer's or route's name is text of 1 to %d bytes", OWNER_MAX);
    return TXBOX_OK;
}

txbox_code txbox_intake_init(txbox_intake *intake, txbox_db *db, const txbox_dlq_import *import,
                             txbox_error *err)
{
    *intake = (txbox_intake){.db = db, .record = txbox_dlq_record_of(&import->actor, NULL)};
    const char *owner = import->consumer != NULL ? import->consumer : import->route;
    if (import->consumer != NULL && import->route != NULL)
        return txbox_error_set(err, TXBOX_INVALID, "give a consumer or a route, not both");
    if (import->topic != NULL && import->topic[0] == '\0')
        return txbox_error_set(err, TXBOX_INVALID, "the topic is empty");
    if (owner != NULL && txbox_intake_check_owner(owner, err) != TXBOX_OK)
        return err->code;

    txbox_buffer *selection = &intake->record.selection;
    if (owner != NULL)
        txbox_buffer_printf(selection, "%s=%s ", import->route ? "route" : "consumer", owner);
    txbox_buffer_printf(selection, "from=");
    txbox_text_escape(selection, txbox_bytes_of(import->source), SOURCE_MAX);
    return txbox_identity_check_settings(import->settings, err);
}

void txbox_intake_free(txbox_intake *intake)
{
    txbox_dlq_record_free(&intake->record);
}

txbox_code txbox_intake_begin(txbox_intake *intake, txbox_error *err)
{
    intake->counts = (txbox_dlq_import_counts){0};
    intake->queued = intake->queued_bytes = 0;
    txbox_dlq_begin(intake->db);
    txbox_dlq_allow_bulk(intake->db);
    txbox_code rc = txbox_db_query(intake->db, NULL, err, sql_begin_intake);
    txbox_db_set_deadline(intake->db, 0);
    return rc;
}

static void count(txbox_dlq_import_counts *counts, const char *outcome, bool is_unnamed)
{
    if (strcmp(outcome, "duplicate") == 0) {
        counts->duplicates++;
        return;
    }
    counts->imported++;
    counts->conflicts += strcmp(outcome, "conflict") == 0;
    counts->unnamed += is_unnamed;
}

static txbox_code flush(txbox_intake *intake, txbox_error *err)
{
    txbox_db_send(intake->db);
    intake->queued = intake->queued_bytes = 0;
    for (size_t i = 0;; i++) {
        PGresult *result = NULL;
        txbox_code rc = txbox_db_receive(intake->db, &result, err);
        if (rc == TXBOX_DATABASE)
            txbox_db_finish(intake->db, NULL, &(txbox_error){0});
        if (result == NULL)
            return rc;
        count(&intake->counts, txbox_row_text(result, 0, 0), intake->queued_unnamed[i]);
        PQclear(result);
    }
}

txbox_code txbox_intake_add(txbox_intake *intake, const txbox_intake_letter *letter,
                            txbox_error *err)
{
    const txbox_message *msg = letter->message;
    char *failure = json_dumps(letter->failure, JSON_COMPACT);
    txbox_db_queue(intake->db, sql_import_letter, letter->kind, letter->owner,
                   txbox_bytes_value(msg->topic), txbox_bytes_value(msg->key),
                   txbox_bytes_value(msg->id), txbox_bytes_value(msg->type),
                   txbox_bytes_value(msg->headers), txbox_bytes_value(msg->payload),
                   MIN(MAX(msg->published_at_us, 0), TXBOX_TIMESTAMP_MAX_US),
                   txbox_message_key_hash(msg), letter->digest, letter->is_ambiguous, failure);
    free(failure);

    intake->queued_unnamed[intake->queued++] = letter->is_unnamed;
    intake->queued_bytes += txbox_message_size(msg);
    bool is_full = intake->queued == TXBOX_INTAKE_BATCH || intake->queued_bytes >= BATCH_BYTES;
    return is_full ? flush(intake, err) : TXBOX_OK;
}

/* A consumer may not have run yet, but letters under a mistyped name would wait for ever. */
static txbox_code check_new_owners(txbox_intake *intake, txbox_dlq_import_counts *total,
                                   txbox_error *err)
{
    PGresult *rows = NULL;
    txbox_code rc = txbox_db_query(intake->db, &rows, err, sql_new_owners);
    if (rc == TXBOX_OK && PQntuples(rows) > 0) {
        const char *made = txbox_row_text(rows, 0, 0), *similar = txbox_row_text(rows, 0, 1);
        snprintf(total->new_owner, sizeof total->new_owner, "%s", made);
        if (similar != NULL)
            rc = txbox_error_set(err, TXBOX_INVALID,
                                 "nothing was imported: there is no %s, but there is a %s", made,
                                 similar);
    }
    PQclear(rows);
    return rc;
}

txbox_code txbox_intake_end(txbox_intake *intake, txbox_code rc, bool dry_run,
                            txbox_dlq_import_counts *total, txbox_error *err)
{
    if (rc == TXBOX_OK)
        rc = flush(intake, err);
    if (rc == TXBOX_OK)
        rc = check_new_owners(intake, total, err);
    if (rc == TXBOX_OK && dry_run) {
        txbox_db_rollback(intake->db);
    } else {
        if (rc == TXBOX_OK) {
            txbox_dlq_queue_audit(intake->db, intake->entry, "import", &intake->record,
                                  intake->counts.imported);
            rc = txbox_dlq_finish_int(intake->db, &intake->entry, err);
        }
        if (txbox_dlq_end(intake->db, rc, err) != TXBOX_OK)
            return err->code;
    }
    total->imported += intake->counts.imported;
    total->conflicts += intake->counts.conflicts;
    total->unnamed += intake->counts.unnamed;
    total->duplicates += intake->counts.duplicates;
    return TXBOX_OK;
}

json_t *txbox_intake_text(txbox_bytes bytes, size_t limit)
{
    if (bytes.data == NULL)
        return json_null();
    txbox_buffer escaped = {0};
    txbox_text_escape(&escaped, bytes, limit);
    json_t *text = json_stringn(escaped.data, escaped.size);
    txbox_buffer_free(&escaped);
    return text;
}
