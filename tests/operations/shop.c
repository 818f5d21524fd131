#include "shop.h"

static const char BILLING[] = TXBOX_TEST_PROGRAMS "/operations_billing_program";

void start_billing(shop *s)
{
    s->billing = start_program(s->f, BILLING, "--instance-name", "billing-1", "--log-format",
                               "json", "--http-listen", textf("127.0.0.1:%d", s->billing_port));
}

shop open_shop(fixture *f)
{
    shop s = {
        .f = f,
        .topic = broker_new_consumer_topic(f->broker, 1),
        .consumer = broker_new_consumer(f->broker),
        .relay_port = free_port(),
        .billing_port = free_port(),
    };
    sql(f->db, "CREATE TABLE fault (type text, kind text); CREATE TABLE invoice (id text);"
               "CREATE SEQUENCE dawdles");
    fixture_set(f, "CONSUMER", s.consumer);
    fixture_set(f, "TOPIC", s.topic);
    fixture_set(f, "TXBOX_INSTANCE_HEARTBEAT", "200ms");
    start_billing(&s);
    s.relay = start_txbox(f, "relay", "--instance-name", "relay-1", "--http-listen",
                          textf("127.0.0.1:%d", s.relay_port));
    wait_until(http_get(s.billing_port, "/readyz").status == 200);
    wait_until(http_get(s.relay_port, "/readyz").status == 200);
    return s;
}

void order(const shop *s, const char *type, int count, const char *payload)
{
    sql(s->f->db,
        "SELECT txbox.publish(topic => '%s', key => '%s-' || n, type => '%s', payload => %s) "
        "FROM generate_series(1, %d) n",
        s->topic, type, type, payload, count);
}

void set_fault(const shop *s, const char *type, const char *kind)
{
    sql(s->f->db, "DELETE FROM fault WHERE type = '%s'", type);
    if (kind != NULL)
        sql(s->f->db, "INSERT INTO fault VALUES ('%s', '%s')", type, kind);
}

void wait_for_invoices(const shop *s, int64_t count)
{
    wait_for_int(s->f->db, count, "SELECT count(*) FROM invoice");
}

void wait_for_dead_letters(const shop *s, int64_t count)
{
    wait_for_int(s->f->db, count, "SELECT count(*) FROM txbox.parked WHERE state = 'dead'");
}

void hold_up_a_handler(const shop *s)
{
    set_fault(s, "slow", "dawdle");
    order(s, "slow", 1, "'{}'");
    wait_until(sql_bool(s->f->db, "SELECT is_called FROM dawdles"));
}

const char *status_at(const shop *s, const char *path)
{
    return sql_text(s->f->db,
                    "SELECT coalesce(jsonb_path_query_first($json$%s$json$, '%s') #>> '{}', '')",
                    txbox_output(s->f, "status", "--json"), path);
}
