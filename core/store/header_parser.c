#include "core/store/header_parser.h"

#include <jansson.h>

/* txbox.publish() lets in only an object of strings. */
static void parse(txbox_bytes json, txbox_buffer *packed)
{
    json_t *object = json_loadb(json.data, json.size, 0, NULL), *value;
    const char *name;
    json_object_foreach (object, name, value)
        txbox_headers_add(packed, txbox_bytes_of(name), txbox_bytes_of(json_string_value(value)));
    json_decref(object);
}

txbox_bytes txbox_header_parser_read(txbox_header_parser *parser, txbox_bytes json)
{
    if (json.data == NULL)
        return json;
    /* Most rows have the same headers as the last, such as a content type. */
    if (!txbox_bytes_equal(json, txbox_buffer_bytes(&parser->json))) {
        txbox_buffer_clear(&parser->json);
        txbox_buffer_clear(&parser->packed);
        txbox_buffer_add(&parser->json, json.data, json.size);
        parse(json, &parser->packed);
    }
    return txbox_buffer_bytes(&parser->packed);
}

void txbox_header_parser_free(txbox_header_parser *parser)
{
    txbox_buffer_free(&parser->json);
    txbox_buffer_free(&parser->packed);
}
