/* Log lines, the text that goes into them, and the health of loops. */
#include "core/base/log.h"
#include "core/base/text.h"
#include "core/service/health.h"
#include "support/test.h"

static const char *logged;

static void keep_line(txbox_log_level level, const char *line, void *user)
{
    (void)level;
    (void)user;
    logged = textf("%s%s\n", logged, line);
}

static void capture(bool as_json)
{
    logged = "";
    txbox_log_configure(
        &(txbox_settings){.log_level = TXBOX_LOG_INFO - TXBOX_LOG_DEBUG, .log_format = as_json});
    txbox_log_to(keep_line, NULL);
}

static const char *escaped(txbox_bytes bytes, size_t limit)
{
    txbox_buffer out = {0};
    txbox_text_escape(&out, bytes, limit);
    const char *text = test_copy(out.data, out.size);
    txbox_buffer_free(&out);
    return text;
}

static void escaping_keeps_text_and_disarms_the_rest(fixture *f)
{
    (void)f;
    assert_string_equal(escaped(txbox_bytes_of("Zoë 日本"), 99), "Zoë 日本");
    assert_string_equal(escaped((txbox_bytes){"a\0\n\x1b[2J\xff", 8}, 99),
                        "a\\x00\\n\\x1b[2J\\xff");
    assert_string_equal(escaped(txbox_bytes_of("\xc2\x9b"), 99), "\\xc2\\x9b");
    const char override[] = {'\xe2', '\x80', '\xae'};
    assert_string_equal(escaped((txbox_bytes){override, 3}, 99), "\\xe2\\x80\\xae");
    assert_string_equal(escaped(txbox_bytes_of("a日本"), 5), "a日...");
}

static void any_bytes_escape_to_valid_text(fixture *f)
{
    (void)f;
    unsigned seed = 20;
    for (int round = 0; round < 2000; round++) {
        char bytes[12];
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (char)rand_r(&seed);
        const char *text = escaped((txbox_bytes){bytes, sizeof bytes}, (size_t)round % 16);
        assert_true(txbox_text_is_valid(txbox_bytes_of(text)));
        for (const char *c = text; *c != '\0'; c++)
            assert_true((unsigned char)*c >= ' ' && *c != '\x7f');
    }
}

static void a_line_names_the_message_and_hides_its_content(fixture *f)
{
    (void)f;
    txbox_buffer headers = {0};
    txbox_headers_add(&headers, txbox_bytes_of("traceparent"),
                      txbox_bytes_of("00-0123456789abcdef0123456789abcdef-0123456789abcdef-01"));
    txbox_message msg = {.id = txbox_bytes_of("m\n1"),
                         .key = txbox_bytes_of("private"),
                         .payload = txbox_bytes_of("private"),
                         .headers = txbox_buffer_bytes(&headers)};
    for (int as_json = 0; as_json < 2; as_json++) {
        capture(as_json);
        txbox_log(TXBOX_LOG_DEBUG, "test.hidden", NULL, "below the level");
        txbox_log(TXBOX_LOG_WARN, "test.line",
                  &(txbox_log_context){.message = &msg, .attempt = 2, .time_left_ms = 40},
                  "bad\n\x1b\xff");
        assert_int_equal(count_occurrences(logged, "\n"), 1);
        assert_contains(logged, "\"0123456789abcdef0123456789abcdef\"");
        assert_contains(logged, "\"m\\n1\"");
        assert_lacks(logged, "private");
        assert_lacks(logged, "\x1b");
    }
    txbox_buffer_free(&headers);
    json_t *line = parse_json(logged);
    assert_int_equal(json_integer_value(json_object_get(line, "attempt")), 2);
    assert_int_equal(json_integer_value(json_object_get(line, "time_left_ms")), 40);
}

static void a_storm_is_throttled_without_hiding_other_events(fixture *f)
{
    (void)f;
    capture(false);
    for (int i = 0; i < 10000; i++)
        txbox_log(TXBOX_LOG_WARN, "test.storm", NULL, "again");
    txbox_log(TXBOX_LOG_WARN, "test.other", NULL, "once");
    assert_in_range(count_occurrences(logged, "test.storm"), 20, 40);
    assert_contains(logged, "test.other");

    size_t written = count_occurrences(logged, "test.storm");
    txbox_log_report_skipped(INT64_MAX);
    assert_int_equal(count_occurrences(logged, "test.storm"), written + 1);
    assert_contains(logged, "similar_skipped=");
}

static bool passes(txbox_probe probe)
{
    txbox_buffer reasons = {0};
    bool passed = txbox_monitor_probe(txbox_process_monitor(), probe, &reasons);
    assert_int_equal(passed, reasons.size == 0);
    txbox_buffer_free(&reasons);
    return passed;
}

static void an_outage_fails_readiness_and_only_a_wedged_loop_fails_liveness(fixture *f)
{
    (void)f;
    capture(false);
    txbox_health *loop = txbox_health_new(txbox_process_monitor(), "a loop");
    assert_true(!passes(TXBOX_PROBE_STARTED) && !passes(TXBOX_PROBE_READY) &&
                passes(TXBOX_PROBE_LIVE));
    txbox_health_ok(loop);
    assert_true(passes(TXBOX_PROBE_STARTED) && passes(TXBOX_PROBE_READY));

    txbox_health_beat(loop, 600000);
    for (int i = 0; i < 1000; i++)
        assert_in_range(txbox_health_failed(loop, &(txbox_error){.text = "refused"}), 1, 2000);
    assert_true(passes(TXBOX_PROBE_STARTED) && !passes(TXBOX_PROBE_READY) &&
                passes(TXBOX_PROBE_LIVE));
    txbox_health_ok(loop);
    assert_int_equal(count_occurrences(logged, "\n"), 2);

    txbox_health_beat(loop, 1);
    wait_until(!passes(TXBOX_PROBE_LIVE));
    assert_false(passes(TXBOX_PROBE_READY));
    txbox_health_free(loop);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plain_test(escaping_keeps_text_and_disarms_the_rest),
        plain_test(any_bytes_escape_to_valid_text),
        plain_test(a_line_names_the_message_and_hides_its_content),
        plain_test(a_storm_is_throttled_without_hiding_other_events),
        plain_test(an_outage_fails_readiness_and_only_a_wedged_loop_fails_liveness),
    };
    return run_fixture_tests(tests);
}
