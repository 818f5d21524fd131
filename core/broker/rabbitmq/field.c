#include "core/broker/rabbitmq/field.h"

#include "core/base/json.h"
#include "core/broker/rabbitmq/codec.h"

#include <math.h>

/* What is nested deeper reads as null. */
enum { DEPTH_MAX = 32 };

static bool is_string(char kind)
{
    return kind == AMQP_FIELD_KIND_UTF8 || kind == AMQP_FIELD_KIND_BYTES;
}

/* 0 for a kind that is not a number. */
static size_t width_of(char kind)
{
    static const char *const kinds_by_width[] = {"", "tbB", "su", "", "Iif", "D", "", "", "lLdT"};
    for (size_t width = 1; width <= 8 && kind != '\0'; width++) {
        if (strchr(kinds_by_width[width], kind) != NULL)
            return width;
    }
    return 0;
}

txbox_field txbox_field_read(txbox_reader *reader)
{
    char kind = (char)txbox_read_number(reader, 1);
    if (is_string(kind) || kind == AMQP_FIELD_KIND_TABLE || kind == AMQP_FIELD_KIND_ARRAY)
        return (txbox_field){kind, txbox_read_string(reader, 4)};
    if (width_of(kind) > 0)
        return (txbox_field){kind, txbox_read_bytes(reader, width_of(kind))};
    if (kind != AMQP_FIELD_KIND_VOID)
        reader->rest.size = 0; /* its size is not known, so nothing after it can be found */
    return (txbox_field){AMQP_FIELD_KIND_VOID};
}

static json_t *real_json(double number)
{
    return isfinite(number) ? json_real(number) : json_null();
}

static json_t *number_json(txbox_field field)
{
    uint64_t bits = txbox_read_number(&(txbox_reader){field.bytes}, field.bytes.size);
    amqp_field_value_t pun;
    switch (field.kind) {
    case AMQP_FIELD_KIND_BOOLEAN:
        return json_boolean(bits != 0);
    case AMQP_FIELD_KIND_I8:
        return json_integer((int8_t)bits);
    case AMQP_FIELD_KIND_I16:
        return json_integer((int16_t)bits);
    case AMQP_FIELD_KIND_I32:
        return json_integer((int32_t)bits);
    case AMQP_FIELD_KIND_F32:
        pun.value.u32 = (uint32_t)bits;
        return real_json(pun.value.f32);
    case AMQP_FIELD_KIND_F64:
        pun.value.u64 = bits;
        return real_json(pun.value.f64);
    case AMQP_FIELD_KIND_DECIMAL:
        return real_json((int32_t)bits / pow(10, (uint8_t)(bits >> 32)));
    default:
        return json_integer((json_int_t)bits);
    }
}

static json_t *field_json(txbox_field field, int depth)
{
    if (is_string(field.kind))
        return txbox_json_text(field.bytes);
    if (width_of(field.kind) > 0)
        return number_json(field);
    if (field.kind == AMQP_FIELD_KIND_VOID || depth == DEPTH_MAX)
        return json_null();

    bool is_table = field.kind == AMQP_FIELD_KIND_TABLE;
    json_t *all = is_table ? json_object() : json_array();
    for (txbox_reader items = {field.bytes}; items.rest.size > 0;) {
        json_t *name = is_table ? txbox_json_text(txbox_read_string(&items, 1)) : NULL;
        json_t *item = field_json(txbox_field_read(&items), depth + 1);
        if (is_table)
            json_object_set_new(all, json_string_value(name), item);
        else
            json_array_append_new(all, item);
        json_decref(name);
    }
    return all;
}

txbox_bytes txbox_field_text(txbox_field field, txbox_buffer *space)
{
    if (is_string(field.kind) || field.kind == AMQP_FIELD_KIND_VOID)
        return field.bytes;
    json_t *value = field_json(field, 0);
    txbox_buffer_clear(space);
    txbox_json_print(space, value);
    json_decref(value);
    return txbox_buffer_bytes(space);
}
