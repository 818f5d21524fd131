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

int main(void)
{
    const struct CMUnitTest tests[] = {
        plain_test(the_settings_page_is_current),
        plain_test(the_metrics_page_is_current),
        plain_test(the_runbook_covers_every_alert),
    };
    return run_fixture_tests(tests);
}
