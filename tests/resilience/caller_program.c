/* A consumer whose handler calls an HTTP service, as the words in each payload direct.
 * Variables: CONSUMER, TOPIC, SERVICE_URL; optionally IDEMPOTENT, FALLBACK, CRASHES, FREEZES,
 * THREADS_RUN_OUT, SECOND_TOPIC (whose handler calls too) and OTHER_TOPIC (whose handler does not).
 */
#include <txbox.h>

#include <curl/curl.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static atomic_bool has_handled;

static void report(const char *line)
{
    puts(line);
    fflush(stdout);
}

int __real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument);
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument);

/* Only txbox's own threads come through here. A real limit does not bind root. */
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument)
{
    if (!has_handled || getenv("THREADS_RUN_OUT") == NULL)
        return __real_pthread_create(thread, attributes, run, argument);
    report("a thread was refused");
    return EAGAIN;
}

static bool says(const txbox_message *msg, const char *word)
{
    return strstr(txbox_message_text(msg), word) != NULL;
}

static void crash_if(const txbox_message *msg, const char *word)
{
    if (getenv("CRASHES") && says(msg, word))
        raise(SIGKILL);
}

static size_t keep_reply(char *data, size_t size, size_t count, void *call)
{
    txbox_call_set_reply(call, data, size * count);
    return size * count;
}

static txbox_call_outcome post(txbox_call *call, void *argument)
{
    const txbox_message *msg = argument;
    char url[512], key[64], time_left[64];
    snprintf(url, sizeof url, "%s/%s", getenv("SERVICE_URL"), txbox_message_id(msg));
    snprintf(key, sizeof key, "Idempotency-Key: %s", txbox_call_key(call));
    snprintf(time_left, sizeof time_left, "Time-Left: %ld", (long)txbox_call_time_left_ms(call));
    struct curl_slist *headers = curl_slist_append(curl_slist_append(NULL, key), time_left);
    CURL *curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, txbox_message_text(msg));
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)txbox_call_time_left_ms(call));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_reply);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, call);
    crash_if(msg, "crash_before");
    CURLcode rc = curl_easy_perform(curl);
    crash_if(msg, "crash_during");

    long status = 0;
    struct curl_header *retry_after = NULL;
    if (rc == CURLE_OK) {
        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
        curl_easy_header(curl, "Retry-After", 0, CURLH_HEADER, -1, &retry_after);
    }
    txbox_call_outcome outcome =
        rc == CURLE_COULDNT_CONNECT
            ? txbox_call_explain(call, TXBOX_CALL_UNAVAILABLE, "connection refused")
            : txbox_call_http(call, status, retry_after ? retry_after->value : NULL);
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
    return outcome;
}

static txbox_call_outcome make_do(txbox_call *call, void *argument)
{
    txbox_call_set_reply(call, "cached", strlen("cached"));
    return says(argument, "no_cache") ? TXBOX_CALL_FAILED : TXBOX_CALL_SUCCESS;
}

static txbox_toll toll_of(const txbox_message *msg, void *user)
{
    (void)user;
    return (txbox_toll){txbox_message_header(msg, "tenant", NULL), says(msg, "costly") ? 5 : 1};
}

static txbox_outcome apply(txbox_tx *tx, const txbox_message *msg, const char *reply)
{
    txbox_exec(tx, "INSERT INTO applied (id, key, reply, attempt) VALUES ($1, $2, $3, $4)",
               txbox_message_id(msg), txbox_message_key(msg), reply, txbox_attempt(tx));
    return TXBOX_DONE;
}

static txbox_outcome without_calling(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)user;
    const txbox_rows *fault = txbox_query(tx, "SELECT kind FROM fault");
    if (txbox_rows_count(fault) == 0)
        return apply(tx, msg, "local");
    if (strcmp(txbox_rows_text(fault, 0, 0), "unavailable") == 0)
        return txbox_unavailable(tx, "the warehouse is down");
    txbox_exec(tx, "SELECT pg_catalog.set_config('nonsense', 'x', true)");
    return TXBOX_DONE;
}

static txbox_outcome in_its_place(txbox_tx *tx, const txbox_message *msg, void *user)
{
    (void)user;
    return says(msg, "no_cache") ? txbox_retry(tx, "no cache") : apply(tx, msg, "stand-in");
}

static txbox_outcome with_a_call(txbox_tx *tx, const txbox_message *msg, void *user)
{
    if (says(msg, "local"))
        return without_calling(tx, msg, user);
    has_handled = true;
    if (says(msg, "bad_sql"))
        txbox_exec(tx, "SELECT 1 / 0");
    if (says(msg, "read_first"))
        txbox_read(tx, "SELECT kind FROM fault");
    if (says(msg, "lock_first"))
        txbox_query(tx, "SELECT kind FROM fault FOR SHARE");
    if (getenv("FREEZES")) {
        report("freezing before the call");
        raise(SIGSTOP);
    }
    txbox_request request = {.name = "post",
                             .run = post,
                             .argument = (void *)msg,
                             .fallback = getenv("FALLBACK") ? make_do : NULL,
                             .toll = toll_of(msg, NULL)};
    const txbox_reply *reply = txbox_dependency_call(tx, "service", &request);
    for (int i = 0; i < 3 && reply == NULL; i++) /* a second layer of retries must do nothing */
        reply = txbox_dependency_call(tx, "service", &request);
    if (getenv("FREEZES"))
        report("past the call");
    if (reply == NULL)
        return apply(tx, msg, "ignored the failure");

    crash_if(msg, "crash_after");
    if (says(msg, "fail_after_call"))
        txbox_exec(tx, "SELECT 1 / 0");
    if (says(msg, "retry_after_call") && txbox_attempt(tx) < 3)
        return txbox_retry(tx, "not yet");
    return apply(tx, msg, reply->is_refusal ? "refused" : reply->data);
}

int main(int argc, char **argv)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    txbox_consumer *consumer = txbox_consumer_new(getenv("CONSUMER"));
    txbox_consumer_depend_on(consumer, "service",
                             getenv("IDEMPOTENT") ? TXBOX_IDEMPOTENT : TXBOX_NOT_IDEMPOTENT);
    txbox_handler *handler = txbox_consumer_on(consumer, getenv("TOPIC"), with_a_call, NULL);
    txbox_handler_set_name(handler, "main");
    txbox_handler_set_toll(handler, toll_of);
    if (getenv("FALLBACK"))
        txbox_handler_set_fallback(handler, in_its_place);
    if (getenv("SECOND_TOPIC"))
        txbox_consumer_on(consumer, getenv("SECOND_TOPIC"), with_a_call, NULL);
    if (getenv("OTHER_TOPIC"))
        txbox_consumer_on(consumer, getenv("OTHER_TOPIC"), without_calling, NULL);
    int status = txbox_consumer_main(consumer, argc, argv);
    curl_global_cleanup();
    return status;
}
