#include "browser.h"
#include "shop.h"

typedef struct {
    test_process *process;
    int port;
    const char *base, *token, *authorization;
} dashboard;

static dashboard start_dashboard(fixture *f)
{
    dashboard d = {.port = free_port()};
    d.base = textf("http://127.0.0.1:%d/", d.port);
    d.process = start_txbox(f, "ui", "--ui-listen", textf("127.0.0.1:%d", d.port));
    process_wait_for_log(d.process, "Open that address");
    const char *printed = textf("%s#token=", d.base);
    assert_contains(process_log(d.process), printed);
    d.token = test_copy(strstr(process_log(d.process), printed) + strlen(printed), 32);
    d.authorization = textf("Authorization: Bearer %s", d.token);
    return d;
}

static const browser *visit(const dashboard *d, int width, int height)
{
    const browser *b = browser_open(width, height);
    browser_go(b, textf("%s#token=%s", d->base, d->token));
    return b;
}

#define TAB(name) "//nav/a[.='" name "']"
#define ON_CAUSE(text, label) "//section[contains(., '" text "')]//button[.='" label "']"
#define CONFIRM "//dialog//button[contains(@class, 'primary')]"

static void an_operator_triages_and_replays_from_the_page(fixture *f)
{
    shop s = open_shop(f);
    set_fault(&s, "rate", "reject");
    set_fault(&s, "junk", "reject");
    order(&s, "rate", 30, "'no rate'");
    order(&s, "rate", 4, "'behind'");
    order(&s, "junk", 2, "'junk'");
    wait_for_dead_letters(&s, 32);
    dashboard d = start_dashboard(f);
    const browser *b = visit(&d, 1280, 800);
    browser_wait_for_text(b, "has 32 dead letters");
    browser_wait_for_text(b, "relay-1");
    wait_until(strcmp(browser_evaluate(b, "document.querySelectorAll('polyline').length"), "4") ==
               0);
    assert_lacks(browser_evaluate(b, "location.href"), d.token);

    browser_click(b, TAB("Held keys"));
    browser_wait_for_text(b, "rate-4");
    browser_click(b, TAB("Dead letters"));
    browser_wait_for_text(b, "32 dead letters from 2 causes");

    browser_click(b, ON_CAUSE("no rate", "Replay…"));
    browser_click(b, CONFIRM);
    browser_wait_for_text(b, "The trial failed");
    wait_for_dead_letters(&s, 32);
    assert_int_equal(sql_int(f->db, "SELECT count(*) FROM invoice"), 0);

    set_fault(&s, "rate", NULL);
    browser_click(b, TAB("Dead letters"));
    browser_click(b, ON_CAUSE("no rate", "Replay…"));
    browser_type(b, "//input[@name='why']", "rates are loaded");
    browser_click(b, CONFIRM);
    browser_wait_for_text(b, "30 applied");
    wait_for_invoices(&s, 34);

    browser_click(b, TAB("Dead letters"));
    browser_click(b, ON_CAUSE("junk", "Discard…"));
    browser_wait_for_text(b, "Discard 2 dead letters");
    browser_click(b, CONFIRM);
    browser_wait_for_text(b, "Audit trail");
    browser_wait_for_text(b, "rates are loaded");
    browser_wait_for_text(b, "(dashboard)");
    wait_for_dead_letters(&s, 0);

    browser_click(b, TAB("Dead letters"));
    browser_click(b, "//a[.='Discarded letters']");
    browser_click(b, ON_CAUSE("junk", "Restore…"));
    browser_click(b, CONFIRM);
    wait_for_dead_letters(&s, 2);

    browser_wait_for_text(b, "Audit trail");
    browser_click(b, TAB("Dead letters"));
    browser_click(b, ON_CAUSE("junk", "Replay…"));
    browser_type(b, "//input[@name='rate']", "1/h");
    browser_click(b, CONFIRM);
    browser_click(b, "//button[.='Cancel…']");
    browser_click(b, CONFIRM);
    browser_wait_for_text(b, "cancelled");

    assert_string_equal(
        browser_evaluate(
            b, "performance.getEntriesByType('resource').every(r => r.name.startsWith(origin))"),
        "true");
    assert_int_equal(process_stop(d.process), 0);
    browser_wait_for_text(b, "txbox ui does not answer");
}

static void a_phone_shows_a_hostile_message_as_text_without_scrolling_sideways(fixture *f)
{
    static const char markup[] = "<img src=x onerror=\"document.title=1\">";
    shop s = open_shop(f);
    set_fault(&s, "bad", "reject");
    sql(f->db,
        "SELECT txbox.publish(topic => '%s', type => 'bad', id => m, key => m || repeat('k', 200), "
        "payload => m || repeat('p', 300), headers => jsonb_build_object('note', m)) FROM (SELECT "
        "'%s'::text) t (m)",
        s.topic, markup);
    wait_for_dead_letters(&s, 1);
    fixture_set(f, "TXBOX_UI_READ_ONLY", "true");
    dashboard d = start_dashboard(f);

    const browser *b = browser_open(375, 740);
    browser_go(b, d.base);
    browser_type(b, "//input[@type='password']", d.token);
    const char *const steps[][2] = {
        {"//button[.='Open']", "read-only"},
        {TAB("Held keys"), "Held by"},
        {TAB("Dead letters"), "1 dead letter from 1 cause"},
        {"//section//a", "kkkk"},
        {"//td/a", "History"},
    };
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
        browser_click(b, steps[i][0]);
        wait_until(strstr(browser_evaluate(b, "document.body.textContent"), steps[i][1]) != NULL);
        assert_string_equal(browser_evaluate(b, "document.documentElement.scrollWidth"), "375");
        assert_string_equal(browser_evaluate(b, "document.querySelectorAll('main img, section "
                                                "button.primary:not(form *), .row button').length"),
                            "0");
    }
    assert_contains(browser_evaluate(b, "document.querySelector('pre').textContent"), markup);
    assert_string_equal(browser_evaluate(b, "document.title"), "txbox");
}

static int status_of(const dashboard *d, const char *method, const char *path, const char *header)
{
    return http_request(method, d->port, path, LIST(d->authorization, header), NULL).status;
}

static void the_api_needs_the_token_and_its_own_site(fixture *f)
{
    static const char discard[] = "/api/discard?as_of=1:1:";
    dashboard d = start_dashboard(f);
    assert_int_equal(http_get(d.port, "/api/status").status, 401);
    assert_int_equal(http_get(d.port, textf("/api/status?token=%s", d.token)).status, 401);
    assert_int_equal(
        http_request("GET", d.port, "/api/status", LIST("Authorization: Bearer "), NULL).status,
        401);
    assert_contains(http_get(d.port, "/").headers, "default-src 'none'");

    assert_int_equal(status_of(&d, "POST", discard, NULL), 200);
    assert_int_equal(status_of(&d, "POST", discard, "Sec-Fetch-Site: cross-site"), 403);
    assert_int_equal(status_of(&d, "POST", discard, "Origin: http://example.invalid"), 403);
    assert_int_equal(status_of(&d, "GET", discard, NULL), 404);
    assert_int_equal(status_of(&d, "POST", "/api/discard", NULL), 400);
    assert_int_equal(status_of(&d, "POST", textf("%s&topik=a", discard), NULL), 400);
    assert_int_equal(status_of(&d, "POST", textf("%s&key=a%%00b", discard), NULL), 400);

    fixture_set(f, "TXBOX_UI_READ_ONLY", "true");
    dashboard read_only = start_dashboard(f);
    assert_string_not_equal(read_only.token, d.token);
    assert_int_equal(status_of(&read_only, "GET", "/api/summary", NULL), 200);
    assert_int_equal(status_of(&read_only, "POST", discard, NULL), 403);
    assert_contains(run_txbox(f, "ui", "--ui-token", "short").err, "16 or more");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rabbitmq_test(an_operator_triages_and_replays_from_the_page),
        kafka_test(a_phone_shows_a_hostile_message_as_text_without_scrolling_sideways),
        database_test(the_api_needs_the_token_and_its_own_site),
    };
    return run_fixture_tests(tests);
}
