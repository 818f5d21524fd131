/* What the public headers promise as a whole: enums that share no value, and an optional `err`. */
#include "core/base/memory.h"
#include "support/test.h"

#include <txbox_testing.h>

static const char headers[] = TXBOX_SOURCE_DIR "/include";

/* Returns the number in the payload. */
static txbox_outcome return_it(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)user;
    txbox_publish(tx, &(txbox_outgoing){.topic = "effects"});
    return (txbox_outcome)strtol(txbox_message_text(msg), NULL, 10);
}

static int calls;

static txbox_call_outcome charge(txbox_call *call, void *text)
{
    calls++;
    const char *http = strstr(text, "HTTP ");
    return http != NULL ? txbox_call_http(call, strtol(http + 5, NULL, 10), NULL)
                        : (txbox_call_outcome)strtol(text, NULL, 10);
}

static txbox_outcome pay(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)user;
    txbox_request request = {
        .name = "charge", .run = charge, .argument = (void *)txbox_message_text(msg)};
    return txbox_dependency_call(tx, "gateway", &request) != NULL ? TXBOX_DONE : TXBOX_RETRY;
}

static txbox_consumer *new_consumer(txbox_idempotence idempotence)
{
    txbox_consumer *consumer = txbox_consumer_new("billing");
    txbox_consumer_on(consumer, "returns", return_it, NULL);
    txbox_consumer_on(consumer, "payments", pay, NULL);
    txbox_consumer_depend_on(consumer, "gateway", idempotence);
    return consumer;
}

static const txbox_test_result *deliver(txbox_test *test, const char *topic, const char *text)
{
    return txbox_test_deliver(test, &(txbox_outgoing){.topic = topic, .payload = txbox_text(text)});
}

/* The constants come from the headers, so a new one is covered. A repeated case is an error. */
static void no_two_public_constants_share_a_value(fixture *f)
{
    static const char script[] =
        "echo 'void f(int x) { switch (x) {'; cc -E -P -I \"$0\" \"$0/txbox_testing.h\" | "
        "grep -oE '\\bTXBOX_\\w+' | sort -u | sed 's/.*/case &:;/'; echo '} }'";
    const char *source = output_of(run_program(f, "bash", "-ec", script, headers));
    assert_contains(source, "case TXBOX_TIMEOUT:");
    assert_contains(source, "case TXBOX_TEST_DEAD:");
    output_of(run_program(f, "bash", "-c",
                          "cc -fsyntax-only -I \"$0\" -include txbox_testing.h -x c - <<<\"$1\"",
                          headers, source));
}

static void a_handler_that_returns_another_enum_is_retried_and_told_why(fixture *f)
{
    txbox_test *test = txbox_test_new(new_consumer(TXBOX_IDEMPOTENT), f->db->url, NULL);
    const int wrong[] = {TXBOX_OK, TXBOX_UNAVAILABLE, TXBOX_CALL_SUCCESS, TXBOX_COMMAND_DONE, -1};
    for (size_t i = 0; i < TXBOX_LENGTH(wrong); i++) {
        const txbox_test_result *result = deliver(test, "returns", textf("%d", wrong[i]));
        assert_int_equal(result->fate, TXBOX_TEST_RETRYING);
        assert_string_equal(result->reason, "bad_outcome");
        assert_contains(result->error, "no txbox_outcome");
    }
    assert_int_equal(txbox_test_published_count(test), 0);
    assert_int_equal(deliver(test, "returns", textf("%d", TXBOX_DONE))->fate, TXBOX_TEST_APPLIED);
    assert_null(txbox_message_text(txbox_test_published(test, 0)));
    txbox_test_free(test);
}

static void assert_made_once_and_in_doubt(fixture *f, const char *result_of_call, const char *why)
{
    txbox_test *test = txbox_test_new(new_consumer(TXBOX_NOT_IDEMPOTENT), f->db->url, NULL);
    calls = 0;
    const txbox_test_result *result = deliver(test, "payments", result_of_call);
    assert_int_equal(txbox_test_advance(test, 3600 * 1000, NULL), TXBOX_OK);
    assert_int_equal(calls, 1);
    assert_string_equal(result->reason, "in_doubt");
    assert_contains(result->error, why);
    txbox_test_free(test);
}

static void a_call_that_returns_another_enum_is_never_repeated(fixture *f)
{
    const int wrong[] = {TXBOX_OK, TXBOX_TIMEOUT, TXBOX_UNAVAILABLE, TXBOX_RETRY, 200};
    for (size_t i = 0; i < TXBOX_LENGTH(wrong); i++)
        assert_made_once_and_in_doubt(f, textf("%d", wrong[i]), "no txbox_call_outcome");
}

static void a_call_that_gets_http_503_is_never_repeated(fixture *f)
{
    assert_made_once_and_in_doubt(f, "HTTP 503", "HTTP 503");
}

static void a_dependency_of_no_known_idempotence_is_refused(fixture *f)
{
    txbox_error err;
    assert_null(txbox_test_new(new_consumer((txbox_idempotence)1), f->db->url, &err));
    assert_contains(err.text, "must be TXBOX_IDEMPOTENT or TXBOX_NOT_IDEMPOTENT");
}

static void every_function_fails_cleanly_with_no_err(fixture *f)
{
    txbox_options *options = txbox_options_new();
    assert_int_equal(txbox_options_set(options, "nonsense", "1", NULL), TXBOX_INVALID);
    assert_int_equal(txbox_options_set(options, "config", "/no/such.ini", NULL), TXBOX_OK);
    assert_int_not_equal(txbox_options_load(options, NULL), TXBOX_OK);
    txbox_options_free(options);

    PGconn *conn = f->db->conn;
    txbox_command_answer answer;
    assert_int_equal(txbox_publish_on(conn, &(txbox_outgoing){0}, NULL, NULL), TXBOX_INVALID);
    assert_int_equal(txbox_command_begin(conn, &(txbox_command){0}, &answer, NULL), TXBOX_DATABASE);
    assert_int_equal(txbox_command_finish(conn, "", 200, txbox_null(), NULL), TXBOX_INVALID);
    assert_int_equal(txbox_command_release(conn, "", NULL), TXBOX_DATABASE);

    txbox_consumer *consumer = txbox_consumer_new("");
    assert_int_equal(txbox_consumer_run(consumer, NULL), TXBOX_INVALID);
    assert_null(txbox_test_new(consumer, NULL, NULL));
    txbox_test *test = txbox_test_new(new_consumer(TXBOX_IDEMPOTENT), f->db->url, NULL);
    assert_int_equal(txbox_test_advance(test, -1, NULL), TXBOX_INVALID);
    txbox_test_free(test);
}

static void designated_initialisers_compile_with_no_warning_in_c_and_cpp(fixture *f)
{
    static const char source[] =
        "txbox_toll toll = {.tenant = \"a\", .cost = 2};"
        "txbox_request request = {.name = \"a\", .run = 0, .argument = 0, .fallback = 0,"
        "                         .toll = {.tenant = 0, .cost = 1}};";
    static const char script[] =
        "cc $0 -Wall -Wextra -Wpedantic -Werror -fsyntax-only -I \"$1\" -include txbox.h - <<<$2";
    for (const char *const *language = LIST("-xc -std=c11", "-xc++ -std=c++20"); *language;
         language++)
        output_of(run_program(f, "bash", "-c", script, *language, headers, source));
}

static void the_headers_the_library_and_the_build_agree_on_the_version(fixture *f)
{
    assert_string_equal(txbox_version(), textf("%d.%d.%d", TXBOX_VERSION_MAJOR, TXBOX_VERSION_MINOR,
                                               TXBOX_VERSION_PATCH));
    assert_contains(output_of(run_program(f, "cat", TXBOX_SOURCE_DIR "/CMakeLists.txt")),
                    "project(txbox VERSION " TXBOX_VERSION " ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plain_test(no_two_public_constants_share_a_value),
        database_test(a_handler_that_returns_another_enum_is_retried_and_told_why),
        database_test(a_call_that_returns_another_enum_is_never_repeated),
        database_test(a_call_that_gets_http_503_is_never_repeated),
        database_test(a_dependency_of_no_known_idempotence_is_refused),
        database_test(every_function_fails_cleanly_with_no_err),
        plain_test(designated_initialisers_compile_with_no_warning_in_c_and_cpp),
        plain_test(the_headers_the_library_and_the_build_agree_on_the_version),
    };
    return run_fixture_tests(tests);
}
