#include "browser.h"

#include <unistd.h>

/* WebDriver's fixed name for an element's id. */
static const char ELEMENT[] = "element-6066-11e4-a52e-4f735466cecf";

/* The reply's value; NULL after an error, whose text is then in `failure`. */
static json_t *try_command(const browser *b, const char *path, json_t *body, const char **failure)
{
    char *text = json_dumps(body, 0);
    http_reply reply = http_post(b->port, textf("%s%s", b->session, path), text);
    free(text);
    json_decref(body);
    *failure = reply.body;
    return reply.status == 200 ? json_object_get(parse_json(reply.body), "value") : NULL;
}

static json_t *command(const browser *b, const char *path, json_t *body)
{
    const char *failure = NULL;
    json_t *value = try_command(b, path, body, &failure);
    if (value == NULL)
        fail_test("the browser refused %s: %.500s", path, failure);
    return value;
}

static void close_browser(void *opened)
{
    const browser *b = opened;
    http_request("DELETE", b->port, b->session, NULL, NULL);
}

const browser *browser_open(int width, int height)
{
    browser *b = test_memory(sizeof *b);
    b->port = free_port();
    b->session = "/session";
    process_start(LIST("chromedriver", textf("--port=%d", b->port)),
                  LIST(textf("TMPDIR=%s", scratch_dir())));
    wait_until(http_get(b->port, "/status").status == 200);

    /* No name resolves, so the browser can reach nothing but the address that it is given. */
    json_t *flags = json_pack(
        "[sssssssss]", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
        "--disable-background-networking", "--disable-component-update", "--disable-sync",
        "--remote-debugging-pipe", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
    if (geteuid() == 0) /* it will not start as root otherwise */
        json_array_append_new(flags, json_string("--no-sandbox"));
    json_t *session =
        command(b, "",
                json_pack("{s{s{s{so s{s{si si sb}}}}}}", "capabilities", "alwaysMatch",
                          "goog:chromeOptions", "args", flags, "mobileEmulation", "deviceMetrics",
                          "width", width, "height", height, "touch", false));
    b->session = textf("/session/%s", json_string_value(json_object_get(session, "sessionId")));
    defer(close_browser, b);
    return b;
}

void browser_go(const browser *b, const char *address)
{
    command(b, "/url", json_pack("{ss}", "url", address));
}

/* False if the element is not there yet, or the page has just redrawn it. */
static bool act_on(const browser *b, const char *xpath, const char *action, const char *text)
{
    const char *failure = NULL;
    json_t *found = try_command(b, "/element",
                                json_pack("{ss ss}", "using", "xpath", "value", xpath), &failure);
    const char *id = json_string_value(json_object_get(found, ELEMENT));
    return id != NULL && try_command(b, textf("/element/%s/%s", id, action),
                                     json_pack("{ss*}", "text", text), &failure) != NULL;
}

static void wait_to_act(const browser *b, const char *xpath, const char *action, const char *text)
{
    for (test_wait wait = wait_begin(WAIT_LIMIT_S); !act_on(b, xpath, action, text);) {
        if (!wait_goes_on(&wait))
            fail_test("no %s in:\n%s", xpath, browser_evaluate(b, "document.body.innerText"));
    }
}

void browser_click(const browser *b, const char *xpath)
{
    wait_to_act(b, xpath, "click", NULL);
}

void browser_type(const browser *b, const char *xpath, const char *text)
{
    wait_to_act(b, xpath, "value", text);
}

const char *browser_evaluate(const browser *b, const char *expression)
{
    return json_string_value(
        command(b, "/execute/sync",
                json_pack("{ss s[]}", "script", textf("return String(%s)", expression), "args")));
}

void browser_wait_for_text(const browser *b, const char *text)
{
    const char *shown;
    test_wait wait = wait_begin(WAIT_LIMIT_S);
    while (strstr(shown = browser_evaluate(b, "document.body.innerText"), text) == NULL) {
        if (!wait_goes_on(&wait))
            fail_test("\"%s\" is not in:\n%s", text, shown);
    }
}
