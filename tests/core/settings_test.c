#include "core/base/arguments.h"
#include "core/base/options.h"
#include "options.h"
#include "support/test.h"

/* "VALUE from ORIGIN", as `txbox config show` has it. */
static const char *shown(run_result result, const char *name)
{
    const char *line = strstr(output_of(result), textf("{\"name\":\"%s\"", name));
    if (line == NULL)
        fail_test("%s is not in:\n%s", name, result.out);
    json_t *entry = parse_json(test_copy(line, strcspn(line, "\n")));
    return textf("%s from %s", json_string_value(json_object_get(entry, "value")),
                 json_string_value(json_object_get(entry, "origin")));
}

#define show(f, ...) run_txbox(f, "config", "show", "--json", __VA_ARGS__)

static const char *refusal(run_result result)
{
    assert_int_equal(result.code, 2);
    return result.err;
}

static txbox_settings from_file(const char *content)
{
    txbox_options *options = new_options();
    set_option(options, "config", scratch_file("txbox.ini", content));
    txbox_error err;
    if (txbox_options_load(options, &err) != TXBOX_OK)
        fail_test("%s", err.text);
    return process_settings(options);
}

static void every_default_is_valid_and_every_name_is_found(fixture *f)
{
    (void)f;
    for (const txbox_setting *row = txbox_setting_table; row->name != NULL; row++) {
        if (row->fallback != NULL)
            set_option(new_options(), row->name, row->fallback);
        bool is_text = row->kind == TXBOX_KIND_TEXT || row->kind == TXBOX_KIND_PASSTHROUGH;
        assert_false(is_text && (row->traits & TXBOX_SETTING_LIVE));

        txbox_setting_path path;
        txbox_error err;
        const char *name =
            textf("%s%s", row->name, row->kind == TXBOX_KIND_PASSTHROUGH ? ".x" : "");
        assert_int_equal(txbox_setting_find(name, &path, &err), TXBOX_OK);
        assert_ptr_equal(path.setting, row);
    }
}

static void flags_beat_variables_which_beat_the_file(fixture *f)
{
    const char *file = scratch_file("txbox.ini", "[retry]\nmax_attempts = 3\n");
    assert_string_equal(shown(show(f, "--config", file), "retry.max_attempts"),
                        textf("3 from %s:2", file));
    fixture_set(f, "TXBOX_RETRY_MAX_ATTEMPTS", "4");
    assert_string_equal(shown(show(f, "--config", file), "retry.max_attempts"),
                        "4 from TXBOX_RETRY_MAX_ATTEMPTS");
    assert_string_equal(
        shown(show(f, "--config", file, "--retry-max-attempts=5"), "retry.max_attempts"),
        "5 from --retry-max-attempts");
}

static void an_unknown_setting_names_the_nearest(fixture *f)
{
    assert_contains(refusal(run_txbox(f, "migrate", "--databse-url", "x")),
                    "nearest is --database-url");
    assert_contains(refusal(show(f, "--config", scratch_file("a.ini", "\nmax_attempts = 3\n"))),
                    "a.ini:2: max_attempts: no such setting; the nearest is retry.max_attempts");
    assert_contains(refusal(show(f, "--route-audit-broker-ulr", "x")), "route-audit-broker.url");
    fixture_set(f, "TXBOX_LOG_LEVL", "debug");
    assert_contains(refusal(show(f, "--paused")),
                    "TXBOX_LOG_LEVL: no such setting; the nearest is log.level");
}

static void words_past_argc_are_left_to_the_program(fixture *f)
{
    (void)f;
    char *argv[] = {"billing", "--paused", "its-own", NULL};
    txbox_arguments arguments;
    txbox_error err;
    assert_int_equal(txbox_arguments_parse(&arguments, &(txbox_syntax){.usage = ""}, 2, argv,
                                           new_options(), &err),
                     TXBOX_OK);
    assert_int_equal(arguments.operand_count, 0);
}

static void a_bad_value_names_the_cause(fixture *f)
{
    static const char *const cases[][3] = {
        {"--database-timeout", "30", "needs a unit"},
        {"--database-timeout", "3d", "the nearest valid value is 1h"},
        {"--database-timeout", "1ms", "the nearest valid value is 100ms"},
        {"--database-timeout", "1,5s", "cannot be read"},
        {"--database-timeout", "-5s", "cannot be read"},
        {"--database-timeout", "99999999999999999999999s", "too large"},
        {"--retry-max-attempts", "1.000", "whole number in digits"},
        {"--log-level", "loud", "debug|info|warn|error"},
        {"--relay-rate", "0/s", "write none"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_contains(refusal(show(f, cases[i][0], cases[i][1])), cases[i][2]);
}

static void an_ambiguous_unit_is_refused_with_both_readings(fixture *f)
{
    static const char *const cases[][3] = {
        {"--claim-retention", "1M", "minutes or months"},
        {"--claim-retention", "1.5 M", "minutes or months"},
        {"--relay-rate", "600/M", "a minute or a month"},
        {"--relay-keep-size", "800Mb", "bits or bytes"},
        {"--relay-keep-size", "8Gib", "bits or bytes"},
        {"--relay-keep-size", "1G", "GB or GiB"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_contains(refusal(show(f, cases[i][0], cases[i][1])), cases[i][2]);
    output_of(
        show(f, "--claim-retention", "30D", "--relay-keep", "5MIN", "--relay-keep-size", "2gb"));

    assert_contains(refusal(run_txbox(f, "config", "set", "retry.max_age", "1M")), "or months");
    assert_contains(refusal(run_txbox(f, "dlq", "list", "--since", "1M")), "or months");
    fixture_set(f, "TXBOX_CLAIM_RETENTION", "1M");
    assert_contains(refusal(show(f, "--paused")), "minutes or months");
}

static void a_stored_ambiguous_unit_lifts_no_limit_and_shortens_no_retention(fixture *f)
{
    txbox_output(f, "config", "set", "relay.rate", "600/m");
    txbox_output(f, "config", "set", "relay.keep", "1m");
    sql(f->db, "UPDATE txbox.settings_version SET assignments = replace(assignments::text, 'm\"', "
               "'M\"')::jsonb");
    run_result result = show(f, "--paused");
    assert_contains(shown(result, "relay.rate"), "600/m from live");
    assert_contains(shown(result, "relay.keep"), "from default");

    const char *findings = run_txbox(f, "doctor").out;
    assert_contains(findings, "a minute or a month");
    assert_contains(findings, "minutes or months");
}

static void variables_that_kubernetes_adds_are_no_settings(fixture *f)
{
    fixture_set(f, "TXBOX_PORT", "tcp://127.0.0.1:9464");
    fixture_set(f, "TXBOX_RELAY_SERVICE_HOST", "127.0.0.1");
    fixture_set(f, "TXBOX_RELAY_SERVICE_PORT_HTTP", "9464");
    fixture_set(f, "TXBOX_LOG_LEVEL", "");
    assert_string_equal(shown(show(f, "--paused"), "log.level"), "info from default");
}

static void a_file_reads_the_same_however_it_was_saved(fixture *f)
{
    (void)f;
    static const char *const files[] = {
        "[database]\ntimeout = 90s\npassword = a;b#c\n",
        "\xef\xbb\xbf[database]\r\n\r\ntimeout = 90s\r\npassword = a;b#c\r\n",
        "[database]\rtimeout = 90s\rpassword = a;b#c",
        "; note\n# note\n[Database]\n  Timeout=1.5 MIN\n\tPASSWORD: \"a;b#c\"  \n",
        "database.timeout = 90000ms\ndatabase-password = 'a;b#c'\n",
    };
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        txbox_settings settings = from_file(files[i]);
        assert_int_equal(settings.database_timeout_ms, 90000);
        assert_string_equal(settings.database_password, "a;b#c");
    }
    const char *long_value = textf("%05000d", 7);
    assert_string_equal(from_file(textf("database.password = %s\n", long_value)).database_password,
                        long_value);
}

static void an_ambiguous_file_is_refused_without_showing_a_secret(fixture *f)
{
    static const char *const cases[][2] = {
        {"database.password = hunter2 ;more\n", "put the value in quotes"},
        {"database.password = \"hunter2\n", "not closed"},
        {"database.password = hunter2\ndatabase.password = other\n", "another value"},
        {"\nhunter2\n", "bad.ini:2: expected NAME = VALUE"},
        {"\xff\xfehunter2", "save it as UTF-8"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const char *text = refusal(show(f, "--config", scratch_file("bad.ini", cases[i][0])));
        assert_contains(text, cases[i][1]);
        assert_lacks(text, "hunter2");
    }
}

static void a_secret_can_come_from_a_file(fixture *f)
{
    (void)f;
    const char *secret = scratch_file("secret", "\xef\xbb\xbf s3cret \r\n");
    assert_string_equal(from_file(textf("database.password_file = %s\n", secret)).database_password,
                        " s3cret ");
}

static void secrets_are_never_shown(fixture *f)
{
    /* Each is either refused, or names a loopback port that nothing listens on. */
    const char *host = textf("127.0.0.1:%d", free_port());
    const char *const urls[] = {
        textf("postgres://app:hunter2@%s/shop", host),
        textf("postgres://app:x@hunter2@%s/shop", host),
        textf("postgres://app:hunter2/x@%s/shop", host),
        textf("postgres://app:hunter2%%zz@%s/shop", host),
        textf("postgres://%s/shop?password=x@hunter2", host),
        textf("host=127.0.0.1 port=%d password=hunter2", free_port()),
    };
    for (size_t i = 0; i < sizeof urls / sizeof *urls; i++) {
        run_result result = show(f, "--database-url", urls[i], "--broker-password", "hunter2",
                                 "--kafka-option-ssl-key-password", "hunter2");
        assert_lacks(output_of(result), "hunter2");
        assert_lacks(result.err, "hunter2");
    }
    assert_string_equal(shown(show(f, "--database-url", urls[0]), "database.url"),
                        textf("postgres://***@%s/shop from --database-url", host));
}

static void a_scope_overrides_the_process_for_itself_alone(fixture *f)
{
    (void)f;
    txbox_settings process =
        from_file("broker.url = kafka://a\n[route \"Audit-Log\"]\nbroker.url = amqp://b\n");
    txbox_settings route;
    txbox_settings_resolve(&route, process.options, TXBOX_SCOPE_ROUTE, "audit_log");
    assert_string_equal(route.broker_url, "amqp://b");
    txbox_settings_resolve(&route, process.options, TXBOX_SCOPE_ROUTE, "audit");
    assert_string_equal(route.broker_url, "kafka://a");

    txbox_error err;
    assert_int_equal(
        txbox_options_check_scope(process.options, TXBOX_SCOPE_ROUTE, LIST("audit.log"), 1, &err),
        TXBOX_OK);
    assert_int_equal(
        txbox_options_check_scope(process.options, TXBOX_SCOPE_ROUTE, LIST("x", "audit"), 2, &err),
        TXBOX_INVALID);
    assert_contains(err.text, "the nearest is audit");
}

static void a_copy_keeps_its_values_until_it_is_refreshed(fixture *f)
{
    (void)f;
    txbox_settings settings = from_file("retry.max_attempts = 3\n");
    assert_false(txbox_settings_refresh(&settings));

    txbox_options *live = txbox_options_new();
    txbox_error err;
    assert_int_equal(
        txbox_options_assign(live, TXBOX_FROM_LIVE, "live", "retry.max_attempts", "7", &err),
        TXBOX_OK);
    txbox_options_replace_live(settings.options, live);
    assert_int_equal(settings.retry_max_attempts, 3);
    assert_true(txbox_settings_refresh(&settings));
    assert_int_equal(settings.retry_max_attempts, 7);

    txbox_options_replace_live(settings.options, txbox_options_new());
    assert_true(txbox_settings_refresh(&settings));
    assert_int_equal(settings.retry_max_attempts, 3);
}

static void a_live_change_is_validated_versioned_and_undone(fixture *f)
{
    sql(f->db, "SELECT txbox.owner_id('consumer', 'billing')");
    assert_contains(refusal(run_txbox(f, "config", "set", "retry.max_attempts", "0")),
                    "nearest valid value is 1");
    assert_contains(refusal(run_txbox(f, "config", "set", "retry.max_atempts", "2")),
                    "nearest is retry.max_attempts");
    assert_contains(refusal(run_txbox(f, "config", "set", "database.url", "x")),
                    "cannot change at run time");
    assert_contains(refusal(run_txbox(f, "config", "set", "retry.max_attempts", "2", "--relays")),
                    "nothing to a relay");
    assert_int_equal(run_txbox(f, "pause", "--consumer", "biling").code, 5);
    assert_int_equal(run_txbox(f, "resume").code, 5);
    assert_int_equal(run_txbox(f, "config", "rollback").code, 5);

    txbox_output(f, "config", "set", "retry.max_attempts", "20", "--consumer", "billing", "--why",
                 "slow bank");
    txbox_output(f, "config", "set", "RETRY_MAX_ATTEMPTS", "30");
    assert_string_equal(
        shown(show(f, "--consumer", "billing", "--retry-max-attempts", "2"), "retry.max_attempts"),
        "20 from live version 2, for consumer billing");
    assert_string_equal(shown(show(f, "--consumer", "other"), "retry.max_attempts"),
                        "30 from live version 2, for all");

    txbox_output(f, "config", "rollback");
    assert_contains(shown(show(f, "--consumer", "other"), "retry.max_attempts"), "from default");
    txbox_output(f, "config", "unset", "retry.max_attempts", "--consumer", "billing");
    assert_contains(shown(show(f, "--consumer", "billing"), "retry.max_attempts"), "from default");
    txbox_output(f, "config", "rollback", "1");
    assert_contains(shown(show(f, "--consumer", "billing"), "retry.max_attempts"),
                    "20 from live version 5");

    const char *history = txbox_output(f, "config", "history");
    assert_contains(history, "set retry.max_attempts = 20 for consumer billing");
    assert_contains(history, "slow bank");
    assert_int_equal(count_occurrences(history, "@"), 5);
}

static void a_resume_says_what_is_still_paused(fixture *f)
{
    txbox_output(f, "pause");
    assert_contains(run_txbox(f, "resume", "--relays").err, "paused = true for all");
    txbox_output(f, "pause", "--relays");
    assert_contains(run_txbox(f, "resume").err, "paused = true for relays");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plain_test(every_default_is_valid_and_every_name_is_found),
        plain_test(flags_beat_variables_which_beat_the_file),
        plain_test(an_unknown_setting_names_the_nearest),
        plain_test(words_past_argc_are_left_to_the_program),
        plain_test(a_bad_value_names_the_cause),
        plain_test(variables_that_kubernetes_adds_are_no_settings),
        plain_test(a_file_reads_the_same_however_it_was_saved),
        plain_test(an_ambiguous_file_is_refused_without_showing_a_secret),
        plain_test(a_secret_can_come_from_a_file),
        plain_test(secrets_are_never_shown),
        plain_test(a_scope_overrides_the_process_for_itself_alone),
        plain_test(a_copy_keeps_its_values_until_it_is_refreshed),
        database_test(a_live_change_is_validated_versioned_and_undone),
        database_test(an_ambiguous_unit_is_refused_with_both_readings),
        database_test(a_stored_ambiguous_unit_lifts_no_limit_and_shortens_no_retention),
        database_test(a_resume_says_what_is_still_paused),
    };
    return run_fixture_tests(tests);
}
