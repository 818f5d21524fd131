#include "core/base/message_json.h"

#include "core/base/base64.h"
#include "core/base/memory.h"
#include "core/base/text.h"
#include "core/base/timestamp.h"

#include <openssl/evp.h>

static json_t *bytes_to_json(txbox_bytes bytes)
{
    if (bytes.data == NULL)
        return json_null();
    if (txbox_text_is_valid(bytes))
        return json_stringn_nocheck(bytes.data, bytes.size);

    unsigned char *encoded = txbox_alloc(bytes.size / 3 + 2, 4);
    EVP_EncodeBlock(encoded, (const unsigned char *)bytes.data, (int)bytes.size);
    json_t *wrapped = json_pack("{ss}", "base64", encoded);
    free(encoded);
    return wrapped;
}

void txbox_message_to_json(const txbox_message *msg, json_t *object)
{
    json_t *headers = json_array();
    txbox_bytes rest = msg->headers;
    for (txbox_header header; txbox_headers_next(&rest, &header);)
        json_array_append_new(
            headers, json_pack("[oo]", bytes_to_json(header.name), bytes_to_json(header.value)));
    txbox_buffer moment = {0};
    if (msg->published_at_us > 0)
        txbox_timestamp_print(&moment, msg->published_at_us);

    json_object_update_new(
        object, json_pack("{so so so so ss? so so}", "id", bytes_to_json(msg->id), "topic",
                          bytes_to_json(msg->topic), "key", bytes_to_json(msg->key), "type",
                          bytes_to_json(msg->type), "published_at", moment.data, "headers", headers,
                          "payload", bytes_to_json(msg->payload)));
    txbox_buffer_free(&moment);
}

/* `out` stays {0} if the value is absent. */
static txbox_code bytes_from_json(const json_t *value, const char *what, txbox_buffer *out,
                                  txbox_error *err)
{
    const json_t *encoded = json_object_get(value, "base64");
    if (json_is_string(value)) {
        txbox_buffer_add(out, json_string_value(value), json_string_length(value));
    } else if (json_is_string(encoded) && json_object_size(value) == 1) {
        if (!txbox_base64_decode(json_string_value(encoded), json_string_length(encoded), out))
            return txbox_error_set(err, TXBOX_INVALID, "%s is not valid base64", what);
    } else if (value != NULL && !json_is_null(value)) {
        return txbox_error_set(err, TXBOX_INVALID,
                               "%s must be a string, {\"base64\": \"...\"} or null", what);
    }
    return TXBOX_OK;
}

static txbox_code add_header(txbox_buffer *packed, const json_t *name, const json_t *value,
                             txbox_error *err)
{
    txbox_buffer name_bytes = {0}, value_bytes = {0};
    txbox_code rc = bytes_from_json(name, "a header's name", &name_bytes, err);
    if (rc == TXBOX_OK && name_bytes.data == NULL)
        rc = txbox_error_set(err, TXBOX_INVALID, "a header has no name");
    if (rc == TXBOX_OK)
        rc = bytes_from_json(value, "a header's value", &value_bytes, err);
    if (rc == TXBOX_OK)
        txbox_headers_add(packed, txbox_buffer_bytes(&name_bytes),
                          txbox_buffer_bytes(&value_bytes));
    txbox_buffer_free(&name_bytes);
    txbox_buffer_free(&value_bytes);
    return rc;
}

static txbox_code headers_from_json(json_t *headers, txbox_buffer *packed, txbox_error *err)
{
    static const char shape[] = "headers must be [[name, value], ...] or {name: value, ...}";
    if (headers != NULL && !json_is_null(headers) && !json_is_array(headers) &&
        !json_is_object(headers))
        return txbox_error_set(err, TXBOX_INVALID, shape);

    txbox_code rc = TXBOX_OK;
    for (size_t i = 0; rc == TXBOX_OK && i < json_array_size(headers); i++) {
        const json_t *pair = json_array_get(headers, i);
        rc = json_array_size(pair) == 2
                 ? add_header(packed, json_array_get(pair, 0), json_array_get(pair, 1), err)
                 : txbox_error_set(err, TXBOX_INVALID, shape);
    }
    for (void *at = json_object_iter(headers); rc == TXBOX_OK && at != NULL;
         at = json_object_iter_next(headers, at)) {
        json_t *name = json_string(json_object_iter_key(at));
        rc = add_header(packed, name, json_object_iter_value(at), err);
        json_decref(name);
    }
    return rc;
}

static txbox_code time_from_json(const json_t *value, int64_t *us, txbox_error *err)
{
    if (value == NULL || json_is_null(value))
        return TXBOX_OK;
    if (!json_is_string(value))
        return txbox_error_set(err, TXBOX_INVALID, "published_at must be a string or null");
    if (txbox_timestamp_parse(json_string_value(value), us, err) != TXBOX_OK)
        return txbox_error_wrap(err, "published_at");
    return TXBOX_OK;
}

static txbox_code check_complete(const json_t *object, const txbox_message *msg, txbox_error *err)
{
    if (msg->id.data == NULL || msg->topic.data == NULL)
        return txbox_error_set(err, TXBOX_INVALID, "no \"%s\"", msg->id.data ? "topic" : "id");
    if (json_object_get(object, "payload") == NULL)
        return txbox_error_set(err, TXBOX_INVALID, "no \"payload\"; a tombstone's is null");
    return TXBOX_OK;
}

txbox_code txbox_message_from_json(const json_t *object, txbox_message **msg, txbox_error *err)
{
    txbox_message view = {0};
    txbox_buffer headers = {0};
    struct {
        const char *name;
        txbox_bytes *bytes;
        txbox_buffer decoded;
    } fields[] = {{"id", &view.id},
                  {"topic", &view.topic},
                  {"key", &view.key},
                  {"type", &view.type},
                  {"payload", &view.payload}};

    txbox_code rc = headers_from_json(json_object_get(object, "headers"), &headers, err);
    view.headers = txbox_buffer_bytes(&headers);
    for (size_t i = 0; rc == TXBOX_OK && i < TXBOX_LENGTH(fields); i++) {
        const char *name = fields[i].name;
        rc = bytes_from_json(json_object_get(object, name), name, &fields[i].decoded, err);
        *fields[i].bytes = txbox_buffer_bytes(&fields[i].decoded);
    }
    if (rc == TXBOX_OK)
        rc = time_from_json(json_object_get(object, "published_at"), &view.published_at_us, err);
    if (rc == TXBOX_OK)
        rc = check_complete(object, &view, err);
    *msg = rc == TXBOX_OK ? txbox_message_copy(&view) : NULL;

    for (size_t i = 0; i < TXBOX_LENGTH(fields); i++)
        txbox_buffer_free(&fields[i].decoded);
    txbox_buffer_free(&headers);
    return rc;
}
