#include "core/base/json.h"

#include "core/base/text.h"

json_t *txbox_json_text(txbox_bytes bytes)
{
    if (bytes.data == NULL)
        return json_null();
    if (txbox_text_is_valid(bytes))
        return json_stringn_nocheck(bytes.data, bytes.size);

    txbox_buffer escaped = {0};
    txbox_text_escape(&escaped, bytes, SIZE_MAX);
    json_t *text = json_stringn_nocheck(escaped.data, escaped.size);
    txbox_buffer_free(&escaped);
    return text;
}

static int append(const char *text, size_t size, void *out)
{
    txbox_buffer_add(out, text, size);
    return 0;
}

void txbox_json_print(txbox_buffer *out, const json_t *value)
{
    size_t flags = JSON_COMPACT | JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15);
    json_dump_callback(value, append, out, flags);
}
