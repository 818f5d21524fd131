/* The input as a file for `txbox dlq import`. The linker hands us what the database would get. */
#include "admin/dlq/importer.h"
#include "core/base/message_json.h"
#include "core/base/text.h"
#include "tests/fuzz/fuzz.h"

__typeof__(txbox_importer_begin) __wrap_txbox_importer_begin;
__typeof__(txbox_importer_add) __wrap_txbox_importer_add;
__typeof__(txbox_importer_end) __wrap_txbox_importer_end;

txbox_code __wrap_txbox_importer_begin(txbox_importer *importer, txbox_error *err)
{
    (void)importer, (void)err;
    return TXBOX_OK;
}

txbox_code __wrap_txbox_importer_add(txbox_importer *importer, const txbox_importer_letter *letter,
                                     txbox_error *err)
{
    (void)importer;
    assert(letter->message->id.size > 0 && txbox_text_is_valid(txbox_bytes_of(letter->owner)));
    char *failure = json_dumps(letter->failure, 0);
    json_t *stored = json_loads(failure, 0, NULL); /* like jsonb, this takes no NUL */
    assert(stored != NULL);
    json_decref(stored);
    free(failure);

    json_t *exported = json_object();
    txbox_message *again = NULL;
    txbox_message_to_json(letter->message, exported);
    assert(txbox_message_from_json(exported, &again, err) == TXBOX_OK);
    assert_same_message(letter->message, again);
    json_decref(exported);
    free(again);
    return TXBOX_OK;
}

txbox_code __wrap_txbox_importer_end(txbox_importer *importer, txbox_code rc, bool dry_run,
                                     txbox_dlq_import_counts *total, txbox_error *err)
{
    (void)importer, (void)dry_run, (void)total, (void)err;
    return rc;
}

void fuzz(txbox_bytes input, char *text)
{
    static const txbox_settings settings;
    txbox_dlq_import import = {.settings = &settings, .source = "input", .actor = {"fuzz"}};
    FILE *file = fmemopen(text, input.size, "r");
    txbox_error err;
    txbox_code rc = txbox_dlq_import_file(NULL, &import, file, true, NULL, &err);
    if (rc != TXBOX_OK) {
        assert_refused(rc, &err);
        assert(strstr(err.text, "input, line ") != NULL);
    }
    fclose(file);
}
