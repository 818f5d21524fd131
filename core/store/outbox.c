#include "core/store/outbox.h"

#include <jansson.h>

/* txbox.publish() lets in only an object of strings. */
txbox_bytes txbox_outbox_headers(txbox_bytes text, txbox_buffer *packed)
{
    if (text.data == NULL)
        return text;
    txbox_buffer_clear(packed);
    json_t *object = json_loadb(text.data, text.size, 0, NULL), *value;
    const char *name;
    json_object_foreach (object, name, value)
        txbox_headers_add(packed, txbox_bytes_of(name), txbox_bytes_of(json_string_value(value)));
    json_decref(object);
    return txbox_buffer_bytes(packed);
}
