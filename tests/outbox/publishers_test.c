/* Runs each program in examples/publishers, as a role that may only write. */
#include "tests/outbox/roles.h"

static const char *publisher(const char *name)
{
    return textf("%s/%s", TXBOX_PUBLISHERS, name);
}

static void prepare(fixture *f)
{
    const char *url = url_as(f, "writer"), *role = PQuser(db_connect(url)->conn);
    sql(f->db, "CREATE TABLE orders (id text PRIMARY KEY); GRANT INSERT ON orders TO %s", role);
    fixture_set(f, "DATABASE_URL", url);
    fixture_set(f, "JDBC_URL",
                textf("jdbc:postgresql://%s/%s?user=%s", url_hosts(url), f->db->name, role));
}

static void assert_published_with_the_order(fixture *f)
{
    assert_string_equal(
        sql_text(f->db,
                 "SELECT string_agg(concat_ws(' ', topic, key, encode(payload, 'escape')), "
                 "'; ' ORDER BY seq) FROM txbox.outbox, orders WHERE xid::xid = orders.xmin"),
        "orders order-42 {\"total\":\"19,99 \\342\\202\\254\"}; receipts order-42 \\000\\377\\\\");
}

static void python_publishes_text_and_bytes(fixture *f)
{
    prepare(f);
    output_of(run_program(f, "/usr/bin/python3", publisher("publish.py")));
    assert_published_with_the_order(f);
}

static void go_publishes_text_and_bytes(fixture *f)
{
    prepare(f);
    fixture_set(f, "GO111MODULE", "off");
    fixture_set(f, "GOPATH", "/usr/share/gocode");
    fixture_set(f, "CGO_ENABLED", "0");
    output_of(run_program(f, "go", "run", publisher("publish.go")));
    assert_published_with_the_order(f);
}

static void node_publishes_text_and_bytes(fixture *f)
{
    prepare(f);
    const char *copy = textf("%s/node", scratch_dir());
    output_of(run_program(f, "cp", "-r", publisher("node"), copy));
    output_of(run_program(f, "npm", "ci", "--prefix", copy, "--prefer-offline", "--ignore-scripts",
                          "--no-audit"));
    output_of(run_program(f, "node", textf("%s/publish.js", copy)));
    assert_published_with_the_order(f);
}

static void java_publishes_text_and_bytes(fixture *f)
{
    prepare(f);
    output_of(run_program(f, "java", "-Dfile.encoding=UTF-8", "-cp",
                          "/usr/share/java/postgresql.jar", publisher("Publish.java")));
    assert_published_with_the_order(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        database_test(python_publishes_text_and_bytes),
        database_test(go_publishes_text_and_bytes),
        database_test(node_publishes_text_and_bytes),
        database_test(java_publishes_text_and_bytes),
    };
    return run_fixture_tests(tests);
}
