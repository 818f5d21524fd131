#include "shop.h"

static void assert_refusal(run_result result, const char *cause)
{
    assert_contains(result.err, cause);
    assert_int_equal(result.code, 2);
}

static void a_retired_consumer_leaves_status_and_returns_with_its_claims(fixture *f)
{
    static const char publish[] =
        "SELECT txbox.publish('%s', 'k', 'x', type => 'good', id => '%s')";
    shop s = open_shop(f);
    sql(f->db, publish, s.topic, "first");
    wait_for_invoices(&s, 1);
    wait_until(strstr(run_txbox(f, "retire", s.consumer).err, "instance billing-1") != NULL);
    assert_int_equal(process_stop(s.billing), 0);
    wait_for_status(&s, "$.consumers[0].state", "down");

    assert_refusal(run_txbox(f, "retire", s.consumer), "add --yes");
    txbox_output(f, "retire", s.consumer, "--yes", "--why", "replaced");
    assert_lacks(txbox_output(f, "status"), s.consumer);
    assert_contains(txbox_output(f, "dlq", "audit"), "replaced");

    start_billing(&s);
    sql(f->db, publish, s.topic, "first");
    sql(f->db, publish, s.topic, "second");
    wait_for_int(f->db, 1, "SELECT count(*) FROM invoice WHERE id = 'second'");
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM invoice"), 2);
    assert_string_equal(status_at(&s, "$.consumers[0].name"), s.consumer);
}

static void a_consumer_with_parked_messages_is_not_retired(fixture *f)
{
    sql(f->db, "SELECT txbox.import_letter('consumer', 'billing', 'orders', NULL, 'a', NULL, NULL,"
               " '', 0, 0, 0, false, '{}')");
    assert_refusal(run_txbox(f, "retire", "billing", "--yes", "--forget"), "(1 dead)");
    txbox_output(f, "dlq", "discard", "a");
    assert_refusal(run_txbox(f, "retire", "billing", "--yes"), "(1 discarded)");
    assert_int_equal(run_txbox(f, "retire", "biling", "--yes").code, 5);
    assert_lacks(txbox_output(f, "dlq", "audit"), "retire");
}

static void an_operator_forgets_one_consumers_claims_and_calls(fixture *f)
{
    sql(f->db,
        "INSERT INTO txbox.claim (scope, id) SELECT txbox.topic_scope(owner, topic), int4send(n)"
        " FROM unnest('{billing,mailer}'::text[]) name,"
        " txbox.owner_id('consumer', name) owner,"
        " unnest('{orders,refunds}'::bytea[]) topic, generate_series(1, 10001) n;"
        "INSERT INTO txbox.call (key, owner, id, dependency, name)"
        " SELECT gen_random_uuid(), id, 'unclaimed', 'bank', 'pay' FROM txbox.owner"
        " WHERE kind = 'consumer'");
    const char *role = db_new_role(f->db);
    txbox_output(f, "grant", role, "--as", "operator");
    fixture_set(f, "TXBOX_DATABASE_URL", url_with_user(f->db->url, role));

    txbox_output(f, "retire", "billing", "--forget", "--yes");
    assert_string_equal(sql_text(f->db, "SELECT string_agg(name || ' ' || kept, ', ') FROM"
                                        " (SELECT owner AS id, count(*) AS kept FROM"
                                        "  (SELECT owner FROM txbox.claim"
                                        " JOIN txbox.claim_scope its ON its.id = scope UNION ALL"
                                        "   SELECT owner FROM txbox.call) all_rows GROUP BY 1) rest"
                                        " JOIN txbox.owner USING (id)"),
                        "mailer 20003");
    assert_string_equal(sql_text(f->db, "SELECT action || ' ' || letters FROM txbox.audit"),
                        "retire and forget 20002");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rabbitmq_test(a_retired_consumer_leaves_status_and_returns_with_its_claims),
        database_test(a_consumer_with_parked_messages_is_not_retired),
        database_test(an_operator_forgets_one_consumers_claims_and_calls),
    };
    return run_fixture_tests(tests);
}
