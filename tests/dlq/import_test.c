#include "core/base/identity.h"
#include "core/base/message_json.h"
#include "letters.h"

static const char GOOD[] =
    "{\"consumer\":\"billing\",\"id\":\"a\",\"topic\":\"t\",\"payload\":\"x\"}";

static run_result import_text(fixture *f, const char *text)
{
    return run_dlq(f, "import", scratch_file("in.jsonl", text), "--json");
}

static const char *outcome_of(fixture *f, const char *text)
{
    json_t *counts = first_json(output_of(import_text(f, text)));
    return textf("imported=%ld conflicts=%ld duplicates=%ld", int_of(counts, "imported"),
                 int_of(counts, "conflicts"), int_of(counts, "duplicates"));
}

static txbox_bytes random_bytes(unsigned *seed, bool may_be_absent)
{
    static const char alphabet[] = "ab\"\\\n\0\x1b\xff\xc3\xa9 =";
    int kind = rand_r(seed) % 5;
    if (kind == 0 && may_be_absent)
        return (txbox_bytes){0};
    size_t size = (size_t)rand_r(seed) % 9;
    char *data = test_memory(size + 1);
    for (size_t i = 0; i < size; i++)
        data[i] = alphabet[(size_t)rand_r(seed) % (kind < 3 ? 5 : sizeof alphabet - 1)];
    return (txbox_bytes){data, size};
}

static txbox_message random_message(unsigned *seed)
{
    txbox_buffer headers = {0};
    for (int count = rand_r(seed) % 4; count > 0; count--)
        txbox_headers_add(&headers, random_bytes(seed, false), random_bytes(seed, true));
    txbox_message msg = {
        .topic = random_bytes(seed, false),
        .key = random_bytes(seed, true),
        .id = txbox_bytes_of(textf("\xff%d", rand_r(seed))),
        .type = random_bytes(seed, true),
        .headers = {test_copy(headers.data, headers.size), headers.size},
        .payload = random_bytes(seed, true),
        .published_at_us = rand_r(seed) % 2 * (1700000000000000 + rand_r(seed)),
    };
    txbox_buffer_free(&headers);
    return msg;
}

static void any_message_comes_back_from_json_byte_for_byte(fixture *f)
{
    (void)f;
    unsigned seed = 1;
    for (int i = 0; i < 3000; i++) {
        txbox_message sent = random_message(&seed), *back = NULL;
        txbox_error err;
        json_t *object = json_object();
        txbox_message_to_json(&sent, object);
        assert_int_equal(txbox_message_from_json(object, &back, &err), TXBOX_OK);
        assert_true(
            txbox_bytes_equal(sent.topic, back->topic) && txbox_bytes_equal(sent.key, back->key) &&
            txbox_bytes_equal(sent.id, back->id) && txbox_bytes_equal(sent.type, back->type) &&
            txbox_bytes_equal(sent.headers, back->headers) &&
            txbox_bytes_equal(sent.payload, back->payload));
        assert_int_equal(sent.published_at_us, back->published_at_us);
        json_decref(object);
        free(back);
    }
}

static const char *fingerprint(fixture *f)
{
    return sql_text(f->db,
                    "SELECT count(*) || md5(string_agg((topic, key, id, type, headers, payload,"
                    " published_at, key_hash, size, reason, error, attempts, failed_at,"
                    " jsonb_path_query_array(history, '$.reason'))::text, '' ORDER BY number))"
                    " FROM txbox.parked");
}

static void an_export_imports_into_another_database_byte_for_byte(fixture *f)
{
    unsigned seed = 2;
    for (int i = 0; i < 20; i++) {
        txbox_message msg = random_message(&seed);
        park_message(f, &msg, true);
    }
    char *largest = test_memory(TXBOX_PAYLOAD_MAX);
    park_message(f,
                 &(txbox_message){.topic = txbox_bytes_of("t"),
                                  .id = txbox_bytes_of("largest"),
                                  .payload = {largest, TXBOX_PAYLOAD_MAX}},
                 true);
    park(f, .id = "m", .key = "k", .route = "default", .count = 1100, .error = "a\nb\xff");
    const char *path = textf("%s/out.jsonl", scratch_dir()), *before = fingerprint(f);
    dlq_output(f, "export", "--output", path);
    assert_refused(run_dlq(f, "export", "--output", path), 2, "exists");

    f->db = db_create_migrated();
    dlq_output(f, "import", path);
    assert_string_equal(fingerprint(f), before);
    assert_true(strcmp(dlq_output(f, "export"), read_file(path)) == 0);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM txbox.held_key"), 0);
    assert_int_equal(int_of(dlq_json(f, "audit"), "letters"), 1121);
}

static void a_bad_line_is_named_and_nothing_is_imported(fixture *f)
{
    static const char *const cases[][2] = {
        {"{\"id\":", "cut short"},
        {"[1]", "one JSON object"},
        {"{\"id\":\"\xe9\"}", "not UTF-8"},
        {"{\"id\":\"b\",\"topic\":\"t\",\"payload\":\"x\"}", "--consumer"},
        {"{\"route\":\"r\",\"id\":\"b\",\"topic\":\"t\"}", "no \"payload\""},
        {"{\"route\":\"r\",\"id\":\"\",\"topic\":\"t\",\"payload\":null}", "id is empty"},
        {"{\"route\":\"r\",\"Key\":\"k\"}", "the nearest is \"key\""},
        {"{\"route\":\"r\",\"payload\":{\"total\":1}}", "payload must be a string"},
        {"{\"route\":\"r\",\"payload\":{\"base64\":\"a=bc\"}}", "not valid base64"},
        {"{\"route\":\"r\",\"headers\":[[\"a\"]]}", "headers must be"},
        {"{\"failed_at\":\"01/02/2027\"}", "failed_at: \"01/02/2027\""},
        {"{\"history\":[{\"attempt\":1e99}]}", "history: attempt"},
    };
    const char *good_lines = "";
    for (int i = 0; i < 300; i++)
        good_lines = textf("%s%s\n", good_lines, GOOD);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        run_result result = import_text(f, textf("%s\n%s\n", good_lines, cases[i][0]));
        assert_refused(result, 2, "in.jsonl, line 302: ");
        assert_contains(result.err, cases[i][1]);
    }
    dlq_output(f, "import", scratch_file("good", GOOD), "--dry-run");
    assert_int_equal(count_parked(f, "true") + sql_int(f->db, "SELECT count(*) FROM txbox.claim"),
                     0);
}

static void a_file_from_another_system_reads_the_same(fixture *f)
{
    assert_string_equal(outcome_of(f, textf("\xef\xbb\xbf%s\r\n\r\n  %s\r%s", GOOD, GOOD, GOOD)),
                        "imported=1 conflicts=0 duplicates=2");
    output_of(import_text(f,
                          "{\"route\":\"r\",\"id\":\"b\",\"topic\":\"t\",\"payload\":\"\\u0000\","
                          "\"headers\":{\"h\":\"v\"},\"error\":\"\\u0000\","
                          "\"failed_at\":\"2020-01-31 23:00:00 +0100\"}"));
    const char *exported = dlq_output(f, "export", "b");
    assert_contains(exported, "\"headers\":[[\"h\",\"v\"]],\"payload\":{\"base64\":\"AA==\"}");
    assert_contains(exported, "\"failed_at\":\"2020-01-31T22:00:00");
}

static void what_is_parked_or_applied_is_not_imported_again(fixture *f)
{
    const char *other = "{\"consumer\":\"billing\",\"id\":\"a\",\"topic\":\"t\",\"payload\":\"y\"}";
    assert_string_equal(outcome_of(f, GOOD), "imported=1 conflicts=0 duplicates=0");
    assert_string_equal(outcome_of(f, GOOD), "imported=0 conflicts=0 duplicates=1");
    dlq_output(f, "replay", "a");
    assert_int_equal(apply_due(f, "true"), 1);
    assert_string_equal(outcome_of(f, GOOD), "imported=0 conflicts=0 duplicates=1");

    assert_string_equal(outcome_of(f, other), "imported=1 conflicts=1 duplicates=0");
    assert_string_equal(outcome_of(f, other), "imported=0 conflicts=0 duplicates=1");
    dlq_output(f, "discard", "a");
    dlq_output(f, "purge", "--yes");
    assert_string_equal(outcome_of(f, GOOD), "imported=0 conflicts=0 duplicates=1");
    assert_string_equal(outcome_of(f, other), "imported=1 conflicts=1 duplicates=0");
}

static void a_mistyped_owner_does_not_pass_in_silence(fixture *f)
{
    const char *path = scratch_file("good", GOOD);
    assert_refused(run_dlq(f, "import", path), 0, "No consumer \"billing\" has run");
    assert_lacks(run_dlq(f, "import", path).err, "has run");
    assert_refused(run_dlq(f, "import", path, "--consumer", " Billing."), 2,
                   "there is a consumer \"billing\"");
    assert_int_equal(count_parked(f, "true"), 1);
}

static void a_purged_letter_can_be_imported_again_once(fixture *f)
{
    outcome_of(f, GOOD);
    dlq_output(f, "discard", "a");
    dlq_output(f, "purge", "--yes");
    assert_string_equal(outcome_of(f, GOOD), "imported=1 conflicts=0 duplicates=0");
    dlq_output(f, "replay", "a");
    assert_int_equal(apply_due(f, "true"), 1);
    assert_string_equal(outcome_of(f, GOOD), "imported=0 conflicts=0 duplicates=1");
}

static const char *redeliver_original(fixture *f)
{
    return sql_text(f->db,
                    "SELECT txbox.claim_one(txbox.owner_id('consumer', 'billing'), 't', 'a', %ld)",
                    txbox_digest(txbox_bytes_of("x")));
}

static void the_original_of_an_edited_letter_stays_a_duplicate(fixture *f)
{
    outcome_of(f, GOOD);
    dlq_output(f, "edit", "a", "--payload", scratch_file("new", "edited"));
    assert_string_equal(redeliver_original(f), "duplicate");
    const char *exported = dlq_output(f, "export");
    f->db = db_create_migrated();
    outcome_of(f, exported);
    assert_string_equal(redeliver_original(f), "duplicate");
}

static void a_purged_letter_is_not_shut_out_by_another_payload_of_its_id(fixture *f)
{
    static const char line[] =
        "{\"consumer\":\"billing\",\"id\":\"a\",\"topic\":\"t\",\"payload\":\"%s\"}";
    const char *first = scratch_file("first", textf(line, "1"));
    dlq_output(f, "import", first);
    dlq_output(f, "discard", "a");
    dlq_output(f, "purge", "--yes");
    assert_int_equal(
        int_of(dlq_json(f, "import", scratch_file("other", textf(line, "2"))), "conflicts"), 1);
    assert_int_equal(int_of(dlq_json(f, "import", first), "imported"), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        database_test(a_purged_letter_is_not_shut_out_by_another_payload_of_its_id),
        plain_test(any_message_comes_back_from_json_byte_for_byte),
        database_test(an_export_imports_into_another_database_byte_for_byte),
        database_test(a_bad_line_is_named_and_nothing_is_imported),
        database_test(a_file_from_another_system_reads_the_same),
        database_test(what_is_parked_or_applied_is_not_imported_again),
        database_test(a_mistyped_owner_does_not_pass_in_silence),
        database_test(a_purged_letter_can_be_imported_again_once),
        database_test(the_original_of_an_edited_letter_stays_a_duplicate),
    };
    return run_fixture_tests(tests);
}
