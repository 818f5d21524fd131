/* Packed headers, and all that reads a message's headers and payload: its export, its identity,
 * another system's notes on a dead letter, and the escaping for logs and terminals. */
#include "admin/dlq/provenance.h"
#include "core/base/identity.h"
#include "core/base/message_json.h"
#include "core/base/text.h"
#include "tests/fuzz/fuzz.h"

/* What is read off any bytes packs back into as many. */
static void check_as_packed(txbox_bytes input)
{
    txbox_buffer packed = {0};
    txbox_bytes rest = input;
    for (txbox_header header; txbox_headers_next(&rest, &header);) {
        txbox_headers_add(&packed, header.name, header.value);
        assert(packed.size == input.size - rest.size);
    }
    txbox_buffer_free(&packed);
}

static void check_escaping(txbox_bytes input)
{
    txbox_buffer shown = {0};
    txbox_text_escape(&shown, input, 100);
    assert(txbox_text_is_valid(txbox_buffer_bytes(&shown)) && shown.size <= 4 * 100 + 3);
    for (size_t i = 0; i < shown.size; i++)
        assert((unsigned char)shown.data[i] >= ' ' && shown.data[i] != 0x7f);
    txbox_buffer_free(&shown);
}

static void check_export(const txbox_message *msg)
{
    json_t *exported = json_object();
    txbox_message *again = NULL;
    txbox_message_to_json(msg, exported);
    if (txbox_message_from_json(exported, &again, &(txbox_error){0}) == TXBOX_OK)
        assert_same_message(msg, again);
    else
        assert(msg->id.data == NULL);
    json_decref(exported);
    free(again);
}

/* A reused identity must carry nothing over, or two messages could pass for each other. */
static void check_identity(const txbox_message *msg, const txbox_settings *settings)
{
    static txbox_identity reused;
    txbox_identity fresh = {0};
    if (txbox_identity_check_settings(settings, &(txbox_error){0}) != TXBOX_OK)
        return;
    txbox_identity_read(&fresh, settings, msg);
    txbox_identity_read(&reused, settings, msg);
    assert_same_message(&fresh.message, &reused.message);
    assert(fresh.digest == reused.digest);
    assert(fresh.message.id.data == NULL || fresh.message.id.size > 0);
    txbox_identity_free(&fresh);
}

static void check_provenance(const txbox_message *msg)
{
    txbox_provenance origin;
    txbox_provenance_read(&origin, msg->headers);
    assert(origin.partition >= -1 && origin.offset >= -1 && origin.published_at_us >= 0);
    char *failure = json_dumps(origin.failure, 0);
    json_t *stored = json_loads(failure, 0, NULL); /* like jsonb, this takes no NUL */
    assert(json_is_string(json_object_get(stored, "reason")));
    json_decref(stored);
    free(failure);
    txbox_provenance_free(&origin);
}

void fuzz(txbox_bytes input, char *text)
{
    check_as_packed(input);
    check_escaping(input);
    txbox_message *msg = message_of_lines(input);
    check_export(msg);
    check_provenance(msg);
    const char *place = next_line(&text); /* the topic doubles as a setting */
    check_identity(msg, &(txbox_settings){0});
    check_identity(msg, &(txbox_settings){.message_id = place, .message_key = place});
    check_identity(msg, &(txbox_settings){.message_type = place, .message_digest = place});
    free(msg);
}
