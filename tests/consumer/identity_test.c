/* Finding the id, key and type of another producer's message. */
#include "core/base/identity.h"
#include "support/test.h"

static const char *shown(txbox_bytes bytes)
{
    return bytes.data != NULL ? test_copy(bytes.data, bytes.size) : "-";
}

/* "id|key|type" of a message whose own key is "wire". */
static const char *identify(txbox_settings settings, const char *const *headers, const char *body)
{
    txbox_buffer packed = {0};
    for (; headers != NULL && headers[0] != NULL; headers += 2)
        txbox_headers_add(&packed, txbox_bytes_of(headers[0]), txbox_bytes_of(headers[1]));
    txbox_message msg = {.key = txbox_bytes_of("wire"),
                         .headers = txbox_buffer_bytes(&packed),
                         .payload = txbox_bytes_of(body)};
    txbox_identity identity = {0};
    txbox_error err;
    assert_int_equal(txbox_identity_check_settings(&settings, &err), TXBOX_OK);
    txbox_identity_read(&identity, &settings, &msg);
    const txbox_message *found = &identity.message;
    const char *result = textf("%s|%s|%s", shown(found->id), shown(found->key), shown(found->type));
    txbox_identity_free(&identity);
    txbox_buffer_free(&packed);
    return result;
}

static void they_can_come_from_named_headers(fixture *f)
{
    (void)f;
    txbox_settings settings = {
        .message_id = "header:event", .message_key = "Header:order", .message_type = "header:key"};
    assert_string_equal(identify(settings, LIST("event", "1", "order", "o"), ""), "1|o|wire");
    assert_string_equal(identify(settings, LIST("event", ""), ""), "-|-|wire");
}

static void they_can_come_from_json_pointers(fixture *f)
{
    (void)f;
    txbox_settings settings = {
        .message_id = "json:/a~1b/1/~0", .message_key = "json:/key", .message_type = "json:/type"};
    assert_string_equal(
        identify(settings, NULL,
                 "\xEF\xBB\xBF{\"a/b\": [0, {\"~\": 9007199254740993}], \"key\": \"\\u00e9\"}"),
        "9007199254740993|\xC3\xA9|-");
    assert_string_equal(identify(settings, NULL, "{\"key\": 1.5, \"type\": {}}"), "-|-|-");
    assert_string_equal(identify(settings, NULL, "{\"key\": \"k\", \"n\": 99999999999999999999}"),
                        "-|k|-");
    assert_string_equal(identify(settings, NULL, "{\"key\": "), "-|-|-");
    assert_string_equal(identify(settings, NULL, NULL), "-|-|-");
}

static void a_cloudevent_is_known_by_its_source_and_id(fixture *f)
{
    (void)f;
    txbox_settings unset = {0};
    txbox_settings set = {
        .message_id = "cloudevents", .message_key = "cloudevents", .message_type = "cloudevents"};
    assert_string_equal(identify(unset, LIST("ce_id", "1", "ce_source", "/s", "ce_type", "t"), ""),
                        "/s 1|wire|t");
    assert_string_equal(identify(set,
                                 LIST("cloudEvents:id", "1", "cloudEvents:source", "/s",
                                      "cloudEvents:partitionkey", "p"),
                                 ""),
                        "/s 1|p|-");
    assert_string_equal(identify(set, NULL, "{\"id\": \"1\", \"source\": \"/s\", \"type\": \"t\"}"),
                        "/s 1|wire|t");
}

static void a_place_that_means_nothing_is_refused(fixture *f)
{
    (void)f;
    for (const char *const *place = LIST("id", "header:", "json:id", "none"); *place; place++) {
        txbox_error err;
        assert_int_equal(
            txbox_identity_check_settings(&(txbox_settings){.message_id = *place}, &err),
            TXBOX_INVALID);
        assert_contains(err.text, "json:/POINTER");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plain_test(they_can_come_from_named_headers),
        plain_test(they_can_come_from_json_pointers),
        plain_test(a_cloudevent_is_known_by_its_source_and_id),
        plain_test(a_place_that_means_nothing_is_refused),
    };
    return run_fixture_tests(tests);
}
