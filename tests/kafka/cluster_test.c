/* Two brokers, one of which is lost. */
#include "tests/broker/findings.h"
#include "tests/broker/flow.h"

static const char *leader_of(fixture *f, const char *topic)
{
    return textf("broker%d", kafka_leader(f->broker, topic, 0));
}

static const char *topic_on_one_broker(fixture *f, const char *broker)
{
    const char *topic = unique_name("lonely");
    server_do(f->broker_server, "tool", "org.apache.kafka.tools.TopicCommand", "--bootstrap-server",
              url_hosts(f->broker->url), "--create", "--topic", topic, "--replica-assignment",
              broker + strlen("broker"));
    return topic;
}

static bool is_blocked_by(txbox_sink *sink, txbox_message *msg, const char *reason)
{
    txbox_report report = verdict_on(sink, msg);
    assert_int_not_equal(report.verdict, TXBOX_SENT_REFUSED);
    return report.verdict == TXBOX_SENT_BLOCKED && strcmp(report.reason, reason) == 0;
}

static void a_leader_change_reorders_nothing_and_blocks_only_what_it_must(fixture *f)
{
    f->broker_server = server_start("kafka", LIST("--brokers", "2"));
    f->broker = broker_open(f->broker_server->url);
    flow self = flow_start(f, 4);
    const char *victim = leader_of(f, self.scene.topic), *strict = unique_name("strict");
    broker_create_topic(f->broker, strict, 1, LIST("min.insync.replicas", "2"));
    txbox_message *to_strict = message_of(strict, "k", "1", "body");
    txbox_message *to_lonely = message_of(topic_on_one_broker(f, victim), "k", "1", "body");

    const txbox_settings *settings = settings_for(f, NULL);
    assert_lacks(findings_on(settings, LIST(strict)), "warning");
    assert_contains(findings_on(settings, LIST(self.scene.topic)), "min.insync.replicas is 1");
    txbox_sink *sink = open_sink(settings);
    wait_until(verdict_on(sink, to_strict).verdict == TXBOX_SENT_STORED);
    wait_until(verdict_on(sink, to_lonely).verdict == TXBOX_SENT_STORED);

    /* Frozen first, so that it dies with batches in flight. */
    flow_publish(&self, 10000);
    server_do(f->broker_server, "freeze", victim);
    flow_publish(&self, 2000);
    server_do(f->broker_server, "crash", victim);
    flow_check(&self);
    assert_string_not_equal(leader_of(f, self.scene.topic), victim);

    wait_until(is_blocked_by(sink, to_strict, "too_few_replicas"));
    wait_until(strstr(findings_on(settings, LIST(strict)), "too few replicas in sync") != NULL);
    wait_until(is_blocked_by(sink, to_lonely, "no_leader"));
    txbox_message *healthy = message_of(self.scene.topic, "k0", "100", "body");
    store(sink, healthy);

    server_do(f->broker_server, "start");
    flow_publish(&self, 1000);
    wait_until(verdict_on(sink, to_strict).verdict == TXBOX_SENT_STORED);
    wait_until(verdict_on(sink, to_lonely).verdict == TXBOX_SENT_STORED);
    flow_check(&self);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        database_test(a_leader_change_reorders_nothing_and_blocks_only_what_it_must),
    };
    return run_fixture_tests(tests);
}
