/* What producers other than txbox can put in a message. */
#include "core/broker/rabbitmq/assembly.h"
#include "tests/rabbitmq/harness.h"

static void publish(const fixture *f, amqp_basic_properties_t properties)
{
    assert_int_equal(amqp_basic_publish(plain_client(f), 1, amqp_cstring_bytes(f->broker->exchange),
                                        amqp_cstring_bytes("orders"), false, false, &properties,
                                        amqp_cstring_bytes("body")),
                     AMQP_STATUS_OK);
}

static const txbox_message *round_trip(const fixture *f, amqp_basic_properties_t properties)
{
    reader *r = open_reader(settings_for(f, NULL), broker_new_consumer(f->broker), "orders");
    properties._flags |= AMQP_BASIC_HEADERS_FLAG;
    publish(f, properties);
    const txbox_message *msg = receive(r).message;
    assert_string_equal(msg->payload.data, "body");
    return msg;
}

static const char *header(const txbox_message *msg, const char *name)
{
    const char *value = txbox_headers_find(msg->headers, name).data;
    return value != NULL ? value : "(absent)";
}

static void every_amqp_type_becomes_text(fixture *f)
{
    amqp_field_value_t items[] = {{AMQP_FIELD_KIND_I8, {.i8 = -1}},
                                  {AMQP_FIELD_KIND_BYTES, {.bytes = {2, "\xff\0"}}},
                                  {AMQP_FIELD_KIND_VOID}};
    amqp_table_entry_t inner[] = {TXBOX_AMQP_ENTRY("items", ARRAY, .array = {3, items})};
    amqp_table_entry_t entries[] = {
        TXBOX_AMQP_ENTRY("key", I32, .i32 = 42),
        TXBOX_AMQP_TRUE("true"),
        TXBOX_AMQP_ENTRY("255", U8, .u8 = 255),
        TXBOX_AMQP_ENTRY("-300", I16, .i16 = -300),
        TXBOX_AMQP_ENTRY("65535", U16, .u16 = 65535),
        TXBOX_AMQP_ENTRY("-70000", I32, .i32 = -70000),
        TXBOX_AMQP_ENTRY("4294967295", U32, .u32 = UINT32_MAX),
        TXBOX_AMQP_ENTRY("-9223372036854775808", I64, .i64 = INT64_MIN),
        TXBOX_AMQP_ENTRY("1.5", F32, .f32 = 1.5F),
        TXBOX_AMQP_ENTRY("0.1", F64, .f64 = 0.1),
        TXBOX_AMQP_ENTRY("19.99", DECIMAL, .decimal = {2, 1999}),
        TXBOX_AMQP_ENTRY("1700000000", TIMESTAMP, .u64 = 1700000000),
        TXBOX_AMQP_ENTRY("\xff", BYTES, .bytes = {1, "\xff"}),
        TXBOX_AMQP_ENTRY("(absent)", VOID, 0),
        TXBOX_AMQP_ENTRY("{\"items\":[-1,\"\\\\xff\\\\x00\",null]}", TABLE,
                         .table = TXBOX_AMQP_TABLE(inner)),
    };
    amqp_table_t table = TXBOX_AMQP_TABLE(entries);
    const txbox_message *msg = round_trip(f, (amqp_basic_properties_t){.headers = table});

    assert_string_equal(msg->key.data, "42");
    for (int i = 1; i < table.num_entries; i++) /* each is named after its text */
        assert_string_equal(header(msg, entries[i].key.bytes), entries[i].key.bytes);
}

static void properties_become_headers(fixture *f)
{
    const txbox_message *msg =
        round_trip(f, (amqp_basic_properties_t){
                          ._flags = AMQP_BASIC_CONTENT_TYPE_FLAG | AMQP_BASIC_PRIORITY_FLAG |
                                    AMQP_BASIC_CORRELATION_ID_FLAG | AMQP_BASIC_TIMESTAMP_FLAG |
                                    AMQP_BASIC_APP_ID_FLAG,
                          .content_type = amqp_cstring_bytes("text/plain"),
                          .priority = 3,
                          .correlation_id = amqp_cstring_bytes("c1"),
                          .timestamp = 1700000000000, /* milliseconds, by mistake */
                          .app_id = amqp_cstring_bytes("shop"),
                      });
    assert_string_equal(header(msg, "content-type"), "text/plain");
    assert_string_equal(header(msg, "correlation-id"), "c1");
    assert_string_equal(header(msg, "app-id"), "shop");
    assert_int_equal(msg->published_at_us, 0);
    assert_null(msg->id.data);
}

static void deep_nesting_is_cut_short(fixture *f)
{
    enum { DEPTH = 5000 };
    amqp_field_value_t *levels = test_memory(DEPTH * sizeof *levels);
    for (int i = 0; i < DEPTH; i++)
        levels[i] =
            (amqp_field_value_t){AMQP_FIELD_KIND_ARRAY, {.array = {i + 1 < DEPTH, levels + i + 1}}};
    amqp_table_entry_t entries[] = {{amqp_cstring_bytes("deep"), levels[0]},
                                    TXBOX_AMQP_TEXT("next", "intact")};
    const txbox_message *msg =
        round_trip(f, (amqp_basic_properties_t){.headers = TXBOX_AMQP_TABLE(entries)});
    assert_int_equal(count_occurrences(header(msg, "deep"), "["), 32);
    assert_string_equal(header(msg, "next"), "intact");
}

static void a_dead_letter_keeps_its_history_even_past_the_frame_size(fixture *f)
{
    const char *dead = broker_new_consumer(f->broker);
    amqp_table_entry_t arguments[] = {
        TXBOX_AMQP_ENTRY("x-message-ttl", I32, .i32 = 0),
        TXBOX_AMQP_TEXT("x-dead-letter-exchange", f->broker->exchange),
        TXBOX_AMQP_TEXT("x-dead-letter-routing-key", "dead"),
    };
    declare_queue(f, broker_new_consumer(f->broker), "orders", TXBOX_AMQP_TABLE(arguments));
    declare_queue(f, dead, "dead", amqp_empty_table);
    amqp_table_entry_t entries[] = {TXBOX_AMQP_TEXT("large", filler(TXBOX_FRAME_MAX - 64))};
    publish(f, (amqp_basic_properties_t){AMQP_BASIC_HEADERS_FLAG,
                                         .headers = TXBOX_AMQP_TABLE(entries)});

    const txbox_message *msg = receive(open_reader(settings_for(f, NULL), NULL, dead)).message;
    json_t *death = json_array_get(parse_json(header(msg, "x-death")), 0);
    assert_string_equal(json_string_value(json_object_get(death, "reason")), "expired");
    assert_int_equal(json_integer_value(json_object_get(death, "count")), 1);
    assert_string_equal(
        json_string_value(json_array_get(json_object_get(death, "routing-keys"), 0)), "orders");
}

/* As when a dead letter from another system is sent on. */
static void headers_that_rabbitmq_also_writes_survive_as_text(fixture *f)
{
    txbox_buffer packed = {0};
    const char *const *names =
        LIST("x-death", "txbox-null-payload", "txbox-slot-07", "timestamp_in_ms");
    for (const char *const *name = names; *name != NULL; name++)
        txbox_headers_add(&packed, txbox_bytes_of(*name), txbox_bytes_of("[{}]"));
    defer(free, packed.data);
    txbox_message *sent = message_of("orders", "a", "1", "");
    sent->headers = txbox_buffer_bytes(&packed);

    reader *r = open_reader(settings_for(f, NULL), broker_new_consumer(f->broker), "orders");
    store(open_sink(settings_for(f, NULL)), sent);
    const txbox_message *msg = receive(r).message;
    assert_non_null(msg->payload.data);
    for (const char *const *name = names; *name != NULL; name++)
        assert_string_equal(header(msg, *name), "[{}]");
}

static void any_bytes_in_a_header_frame_give_a_message(fixture *f)
{
    (void)f;
    static const char likely[] = "\0\0\0\0\0\0\1\2\5\x20\xffSFAVxtbDdfIlLT";
    unsigned seed = 7;
    txbox_assembly assembly = {0};
    for (int round = 0; round < 50000; round++) {
        enum { PREAMBLE = 12, SIZE = 64 };
        char payload[SIZE] = {0};
        for (size_t i = PREAMBLE; i < SIZE; i++)
            payload[i] = likely[(size_t)rand_r(&seed) % (sizeof likely - 1)];
        if (round % 2 == 0) /* only headers, and as many bytes of them as there are */
            memcpy(payload + PREAMBLE, (char[]){0x20, 0, 0, 0, 0, SIZE - PREAMBLE - 6}, 6);
        txbox_assembly_begin(&assembly, amqp_cstring_bytes("orders"));
        size_t size = round % 4 == 3 ? (size_t)round % SIZE : SIZE;
        txbox_message *msg =
            txbox_assembly_add(&assembly, &(txbox_frame){AMQP_FRAME_HEADER, 1, {payload, size}});
        assert_non_null(msg);
        free(msg);
    }
    txbox_assembly_free(&assembly);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        test_with(every_amqp_type_becomes_text, RABBITMQ),
        test_with(properties_become_headers, RABBITMQ),
        test_with(deep_nesting_is_cut_short, RABBITMQ),
        test_with(a_dead_letter_keeps_its_history_even_past_the_frame_size, RABBITMQ),
        test_with(headers_that_rabbitmq_also_writes_survive_as_text, RABBITMQ),
        plain_test(any_bytes_in_a_header_frame_give_a_message),
    };
    return run_fixture_tests(tests);
}
