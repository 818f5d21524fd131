#include "tests/kafka/findings.h"

static void add_finding(const txbox_finding *finding, void *user)
{
    static const char *const severities[] = {"ok", "warning", "problem"};
    const char **text = user;
    assert_true(finding->severity == TXBOX_FINDING_OK || finding->fix != NULL);
    *text = textf("%s%s %s: %s\n", *text, severities[finding->severity], finding->subject,
                  finding->text);
}

const char *findings_on(const txbox_settings *settings, const char *const *topics)
{
    const char *text = "";
    txbox_inspection inspection = {.topics = topics,
                                   .claim_retention_ms = INT64_C(15) * 24 * 3600 * 1000,
                                   .report = add_finding,
                                   .user = &text};
    while (topics != NULL && topics[inspection.topic_count] != NULL)
        inspection.topic_count++;
    txbox_broker_inspect(settings, &inspection);
    return text;
}
