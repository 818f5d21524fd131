/* A host that is not local is played by a name whose address is given beside it. */
#include "support/test.h"

#define REMOTE "db.example.test"

/* `more` adds to the connection string, or overrides it. */
static run_result migrate(fixture *f, const test_server *server, const char *more)
{
    return run_txbox(f, "migrate", "--database-url",
                     textf("host=" REMOTE " hostaddr=127.0.0.1 port=%d dbname=%s user=%s %s",
                           server_port(server, "port"), f->db->name, f->db->name, more));
}

static const char *trusting(const test_server *server, const char *authority)
{
    return textf("sslrootcert=%s.crt", server_file(server, textf("certs/%s", authority)));
}

static const char *showing(const test_server *server, const char *certificate)
{
    const char *path = server_file(server, textf("certs/%s", certificate));
    return textf("sslcert=%s.crt sslkey=%s.key", path, path);
}

static void assert_refused(run_result result, const char *cause)
{
    assert_int_equal(result.code, 3);
    assert_contains(result.err, cause);
}

static test_server *start_secure(fixture *f)
{
    test_server *server = server_start("postgres", LIST("--certificate-name", REMOTE));
    f->db = db_create(server->url);
    return server;
}

static void a_remote_server_must_prove_its_name_by_default(fixture *f)
{
    test_server *server = start_secure(f);
    const char *client = showing(server, "client"), *ca = trusting(server, "ca");
    output_of(migrate(f, server, textf("%s %s", client, ca)));

    assert_refused(migrate(f, server, client), "certificate verify failed");
    assert_refused(migrate(f, server, textf("%s %s", client, trusting(server, "stranger"))),
                   "certificate verify failed");
    assert_refused(migrate(f, server, textf("%s %s host=other.example.test", client, ca)),
                   "does not match host name");
    output_of(migrate(f, server, textf("%s sslmode=require", client)));
}

static void the_systems_authorities_are_trusted(fixture *f)
{
    test_server *server = start_secure(f);
    fixture_set(f, "SSL_CERT_FILE", server_file(server, "certs/ca.crt"));
    output_of(migrate(f, server, showing(server, "client")));
}

static void a_client_certificate_and_a_password_from_a_file_log_in(fixture *f)
{
    test_server *server = start_secure(f);
    const char *ca = trusting(server, "ca");
    const char *secure = textf("%s %s", ca, showing(server, "client"));
    assert_refused(migrate(f, server, ca), "client certificate");
    assert_int_equal(migrate(f, server, textf("%s %s", ca, showing(server, "stranger"))).code, 3);

    sql(db_as_superuser(f->db), "ALTER ROLE %s PASSWORD 'p@ss #;word'; GRANT needs_password TO %s",
        f->db->name, f->db->name);
    fixture_set(f, "TXBOX_DATABASE_PASSWORD_FILE", scratch_file("wrong", "not-this-one\n"));
    run_result wrong = migrate(f, server, secure);
    assert_refused(wrong, "password authentication failed");
    assert_lacks(wrong.err, "not-this-one");
    fixture_set(f, "TXBOX_DATABASE_PASSWORD_FILE",
                scratch_file("right", "\xef\xbb\xbfp@ss #;word\r\n"));
    output_of(migrate(f, server, secure));
}

static void a_remote_server_without_tls_is_refused_unless_the_url_allows_it(fixture *f)
{
    const char *remote = textf("host=" REMOTE " hostaddr=127.0.0.1 port=%d dbname=%s user=%s",
                               url_port(f->db->url), f->db->name, f->db->name);
    assert_refused(run_txbox(f, "migrate", "--database-url", remote), "?sslmode=disable");
    txbox_output(f, "migrate", "--database-url", textf("%s sslmode=disable", remote));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plain_test(a_remote_server_must_prove_its_name_by_default),
        plain_test(the_systems_authorities_are_trusted),
        plain_test(a_client_certificate_and_a_password_from_a_file_log_in),
        test_with(a_remote_server_without_tls_is_refused_unless_the_url_allows_it, EMPTY_DATABASE),
    };
    return run_fixture_tests(tests);
}
