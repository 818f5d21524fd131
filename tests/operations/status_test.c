/* txbox status, and settings that change while processes run. */
#include "shop.h"

#define INSTANCE(name) "$.instances[*] ? (@.name == \"" name "\")"
#define RELAY INSTANCE("relay-1")
#define BILLING INSTANCE("billing-1")

static void silence_makes_an_instance_suspect_then_down_then_unlisted(fixture *f)
{
    sql(f->db, "INSERT INTO txbox.instance (id, name, version, phase, heartbeat, seen_at, metrics)"
               " SELECT gen_random_uuid(), name, '1', 'up', beat::interval,"
               " now() - silence::interval, '[]' FROM (VALUES ('late', '1 h', '4 h'),"
               " ('lost', '1 s', '20 s'), ('gone', '1 s', '6 min')) given (name, beat, silence)");
    shop s = {.f = f};
    assert_string_equal(status_at(&s, INSTANCE("late") ".state"), "suspect");
    assert_string_equal(status_at(&s, INSTANCE("lost") ".state"), "down");
    assert_string_equal(status_at(&s, INSTANCE("gone") ".state"), "");
}

static void status_follows_each_instance_through_its_life(fixture *f)
{
    fixture_set(f, "TXBOX_ATTEMPT_TIMEOUT", "5m");
    shop s = open_shop(f);
    wait_for_status(&s, RELAY ".state", "up");
    wait_for_status(&s, RELAY ".leads[0]", "default");
    assert_contains(txbox_output(f, "--version"), status_at(&s, RELAY ".version"));
    wait_for_status_text(f, "All is well.");

    process_freeze(s.billing);
    wait_for_status(&s, BILLING ".state", "down");
    wait_for_status_text(f, "has no running instance");
    process_thaw(s.billing);
    wait_for_status(&s, BILLING ".state", "up");

    /* It keeps the drain from ending. */
    hold_up_a_handler(&s);
    process_signal(s.billing, SIGTERM);
    wait_until(strstr(http_get(s.billing_port, "/readyz").body, "draining") != NULL);
    wait_for_status(&s, BILLING ".state", "draining");
    set_fault(&s, "slow", NULL);
    assert_int_equal(process_wait(s.billing), 0);
    wait_for_status(&s, BILLING ".state", "down");

    assert_int_equal(process_stop(s.relay), 0);
    wait_for_status(&s, "$.routes[0].state", "no relay");
}

static void an_instance_without_its_broker_is_starting_and_says_why(fixture *f)
{
    test_proxy *proxy = proxy_to(f->broker->url);
    proxy_cut(proxy);
    f->broker->url = proxy->url;
    start_txbox(f, "relay", "--instance-name", "relay-1");
    shop s = {.f = f};
    wait_for_status(&s, "$.routes[0].state", "outage");
    wait_for_status(&s, RELAY ".state", "starting");
    wait_for_status_text(f, "! relay-1: route default: ");
    proxy_resume(proxy);
    wait_for_status(&s, RELAY ".state", "up");
}

static void status_counts_what_is_parked_and_shows_breakers(fixture *f)
{
    shop s = open_shop(f);
    set_fault(&s, "bad", "reject");
    order(&s, "bad", 3, "E'\\x1b[2J'");
    order(&s, "bad", 2, "'follower'");
    sql(f->db, "SELECT txbox.publish(topic => '%s', payload => 'x')", unique_name("nowhere"));
    wait_for_status(&s, "$.consumers[0].waiting", "2");
    wait_for_status(&s, "$.consumers[0].dead", "3");
    wait_for_status(&s, "$.consumers[0].held_keys", "3");
    wait_for_status(&s, "$.blocked[0].messages", "1");

    set_fault(&s, "bank", "unavailable");
    order(&s, "bank", 30, "'{}'");
    wait_until(strstr(status_at(&s, "$.breakers[0].state"), "open") != NULL);

    wait_for_status_text(f, "has 3 dead letters.");
    wait_for_status_text(f, "cannot send topic nowhere");
    assert_lacks(txbox_output(f, "status"), "\x1b");
}

static void watch_refreshes_and_outlasts_an_outage(fixture *f)
{
    test_proxy *proxy = proxy_to(f->db->url);
    test_process *watcher =
        start_txbox(f, "status", "--watch", "--json", "--database-url", proxy->url);
    process_wait_for_log(watcher, "\"backlog\":0");
    proxy_cut(proxy);
    process_wait_for_log(watcher, "PostgreSQL: ");
    sql(f->db, "SELECT txbox.publish(topic => 'orders', payload => 'x')");
    proxy_resume(proxy);
    process_wait_for_log(watcher, "\"backlog\":1");
}

static void pause_stops_only_its_target_and_loses_nothing(fixture *f)
{
    shop s = open_shop(f);
    txbox_output(f, "pause", "--consumer", s.consumer);
    wait_for_status(&s, "$.consumers[0].state", "paused");
    order(&s, "good", 5, "'{}'");
    wait_for_status(&s, "$.routes[0].backlog", "0");

    txbox_output(f, "pause", "--instance", "relay-1");
    process_wait_for_log(s.relay, "no longer leads");
    wait_for_status(&s, "$.routes[0].state", "paused");
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM invoice"), 0);

    txbox_output(f, "resume", "--consumer", s.consumer);
    wait_for_invoices(&s, 5);
    order(&s, "good", 2, "'{}'");
    wait_until(atof(status_at(&s, "$.routes[0].oldest_age")) > 0.5);
    wait_for_status(&s, "$.routes[0].backlog", "2");

    txbox_output(f, "config", "rollback", "0");
    wait_for_invoices(&s, 7);
}

static void a_live_setting_takes_effect_and_is_rolled_back(fixture *f)
{
    fixture_set(f, "TXBOX_RETRY_MAX_ATTEMPTS", "3");
    fixture_set(f, "TXBOX_RETRY_DELAY", "1ms");
    shop s = open_shop(f);
    set_fault(&s, "first", "retry");
    set_fault(&s, "second", "retry");

    txbox_output(f, "config", "set", "retry.max_attempts", "2", "--instance", "billing-1");
    process_wait_for_log(s.billing, "live settings are at version 1");
    order(&s, "first", 1, "'{}'");
    wait_for_dead_letters(&s, 1);

    txbox_output(f, "config", "rollback");
    process_wait_for_log(s.billing, "live settings are at version 2");
    order(&s, "second", 1, "'{}'");
    wait_for_dead_letters(&s, 2);
    assert_string_equal(
        sql_text(f->db, "SELECT array_agg(attempts ORDER BY number) FROM txbox.parked"), "{2,3}");
}

static void work_in_flight_keeps_its_old_deadline(fixture *f)
{
    fixture_set(f, "TXBOX_ATTEMPT_TIMEOUT", "5m");
    shop s = open_shop(f);
    hold_up_a_handler(&s);
    txbox_output(f, "config", "set", "attempt.timeout", "10ms");
    process_wait_for_log(s.billing, "live settings are at version 1");
    set_fault(&s, "slow", NULL);
    wait_for_invoices(&s, 1);
    assert_contains(
        http_get(s.billing_port, "/metrics").body,
        textf("timeouts_total{consumer=\"%s\",handler=\"%s\"} 0\n", s.consumer, s.topic));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        database_test(silence_makes_an_instance_suspect_then_down_then_unlisted),
        rabbitmq_test(status_follows_each_instance_through_its_life),
        rabbitmq_test(an_instance_without_its_broker_is_starting_and_says_why),
        broker_test(status_counts_what_is_parked_and_shows_breakers),
        database_test(watch_refreshes_and_outlasts_an_outage),
        broker_test(pause_stops_only_its_target_and_loses_nothing),
        kafka_test(a_live_setting_takes_effect_and_is_rolled_back),
        rabbitmq_test(work_in_flight_keeps_its_old_deadline),
    };
    return run_fixture_tests(tests);
}
