/* The reference pages hold what the tables say. `./dev reference` rewrites them. */
#include "support/test.h"

static void the_settings_page_is_current(fixture *f)
{
    assert_contains(read_file(TXBOX_SOURCE_DIR "/docs/settings.md"),
                    txbox_output(f, "config", "reference"));
}

static void the_metrics_page_is_current(fixture *f)
{
    assert_contains(read_file(TXBOX_SOURCE_DIR "/docs/monitoring.md"),
                    txbox_output(f, "config", "reference", "--metrics"));
}

static void the_runbook_covers_every_alert(fixture *f)
{
    (void)f;
    const char *runbook = read_file(TXBOX_SOURCE_DIR "/docs/runbook.md");
    const char *rules = read_file(TXBOX_SOURCE_DIR "/packaging/monitoring/alerts.yml");
    assert_contains(rules, "alert: Txbox");
    for (const char *at = rules; (at = strstr(at, "alert: ")) != NULL;) {
        at += strlen("alert: ");
        assert_contains(runbook, test_copy(at, strcspn(at, "\n")));
    }
}

static void the_handler_in_the_docs_is_the_one_that_the_tests_run(fixture *f)
{
    (void)f;
    const char *example = strstr(read_file(TXBOX_SOURCE_DIR "/examples/bill.c"), "#include");
    assert_non_null(example);
    assert_contains(read_file(TXBOX_SOURCE_DIR "/README.md"), example);
    assert_contains(read_file(TXBOX_SOURCE_DIR "/docs/handlers.md"), example);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plain_test(the_settings_page_is_current),
        plain_test(the_metrics_page_is_current),
        plain_test(the_runbook_covers_every_alert),
        plain_test(the_handler_in_the_docs_is_the_one_that_the_tests_run),
    };
    return run_fixture_tests(tests);
}
