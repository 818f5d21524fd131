#include "tests/broker/findings.h"

#include "admin/doctor/fetch.h"

static void add_finding(const txbox_finding *finding, void *user)
{
    static const char *const severities[] = {"ok", "warning", "problem"};
    const char **text = user;
    assert_int_equal(finding->fix == NULL, finding->severity == TXBOX_FINDING_OK);
    *text = textf("%s%s %s: %s\n", *text, severities[finding->severity], finding->subject,
                  finding->text);
}

static const char *inspect(const txbox_settings *settings, txbox_inspection inspection)
{
    const char *text = "";
    inspection.claim_retention_ms = INT64_C(15) * 24 * 3600 * 1000;
    inspection.fetch = txbox_fetch;
    inspection.report = add_finding;
    inspection.user = &text;
    txbox_broker_inspect(settings, &inspection);
    return text;
}

const char *findings_on(const txbox_settings *settings, const char *const *topics)
{
    size_t count = 0;
    while (topics != NULL && topics[count] != NULL)
        count++;
    return inspect(settings, (txbox_inspection){.topics = topics, .topic_count = count});
}

const char *findings_on_consumer(const txbox_settings *settings, const char *consumer)
{
    return inspect(settings, (txbox_inspection){.consumers = &consumer, .consumer_count = 1});
}
