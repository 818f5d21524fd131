#include "services.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <inttypes.h>
#include <risk.pb-c.h>
#include <stdlib.h>
#include <string.h>

enum { TEXT_MAX = 1024 };
enum { GRPC_PREFIX_SIZE = 5 }; /* before each message: a flag, and its size */
enum { GRPC_UNKNOWN = 2, GRPC_DEADLINE_EXCEEDED = 4, GRPC_UNAVAILABLE = 14 };

typedef struct {
    CURL *curl;
    struct curl_slist *headers;
    char body[TEXT_MAX];
    size_t size;
} exchange;

/* Keeps what fits, with a NUL after it. */
static size_t keep_body(char *data, size_t size, size_t count, void *user)
{
    exchange *x = user;
    size_t kept = size * count < TEXT_MAX - x->size ? size * count : TEXT_MAX - 1 - x->size;
    memcpy(x->body + x->size, data, kept);
    x->size += kept;
    return size * count;
}

/* A new connection each time: on one that it reuses, libcurl may send a request again unasked. */
static void begin(exchange *x, const txbox_call *call, const char *variable, const char *path)
{
    char url[TEXT_MAX];
    snprintf(url, sizeof url, "%s/%s", getenv(variable), path);
    *x = (exchange){.curl = curl_easy_init()};
    curl_easy_setopt(x->curl, CURLOPT_URL, url);
    curl_easy_setopt(x->curl, CURLOPT_TIMEOUT_MS, (long)txbox_call_time_left_ms(call));
    curl_easy_setopt(x->curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(x->curl, CURLOPT_WRITEFUNCTION, keep_body);
    curl_easy_setopt(x->curl, CURLOPT_WRITEDATA, x);
}

static void add_header(exchange *x, const char *name, const char *value)
{
    char line[TEXT_MAX];
    snprintf(line, sizeof line, "%s: %s", name, value);
    x->headers = curl_slist_append(x->headers, line);
    curl_easy_setopt(x->curl, CURLOPT_HTTPHEADER, x->headers);
}

static const char *header(const exchange *x, const char *name)
{
    struct curl_header *found;
    CURLHcode rc = curl_easy_header(x->curl, name, 0, CURLH_HEADER | CURLH_TRAILER, -1, &found);
    return rc == CURLHE_OK ? found->value : NULL;
}

static txbox_call_outcome end(exchange *x, txbox_call_outcome outcome)
{
    curl_easy_cleanup(x->curl);
    curl_slist_free_all(x->headers);
    return outcome;
}

static txbox_call_outcome perform_http(exchange *x, txbox_call *call)
{
    CURLcode rc = curl_easy_perform(x->curl);
    if (rc != CURLE_OK) {
        long sent = 0;
        curl_easy_getinfo(x->curl, CURLINFO_REQUEST_SIZE, &sent);
        return txbox_call_explain(call, sent > 0 ? TXBOX_CALL_UNKNOWN : TXBOX_CALL_UNAVAILABLE,
                                  "%s", curl_easy_strerror(rc));
    }
    long status = 0;
    curl_easy_getinfo(x->curl, CURLINFO_RESPONSE_CODE, &status);
    txbox_call_set_reply(call, x->body, x->size);
    return txbox_call_http(call, status, header(x, "Retry-After"));
}

txbox_call_outcome charge_card(txbox_call *call, void *argument)
{
    const payment *p = argument;
    char form[TEXT_MAX];
    snprintf(form, sizeof form, "payment=%s&cents=%" PRId64 "&currency=%s", p->id, p->cents,
             p->currency);
    exchange x;
    begin(&x, call, "GATEWAY_URL", "charges");
    add_header(&x, "Idempotency-Key", txbox_call_key(call));
    curl_easy_setopt(x.curl, CURLOPT_POSTFIELDS, form);
    return end(&x, perform_http(&x, call));
}

txbox_call_outcome fetch_rate(txbox_call *call, void *argument)
{
    const payment *p = argument;
    exchange x;
    begin(&x, call, "RATES_URL", p->currency);
    txbox_call_outcome outcome = perform_http(&x, call);
    char *rest;
    if (outcome == TXBOX_CALL_SUCCESS && !(strtod(x.body, &rest) > 0 && strchr("\r\n", *rest)))
        outcome = txbox_call_explain(call, TXBOX_CALL_FAILED, "the rate is not a number");
    return end(&x, outcome);
}

/* A unary gRPC call is an HTTP/2 POST, whose status comes in a trailer. */
static int perform_grpc(exchange *x, txbox_call *call, const ProtobufCMessage *request)
{
    uint32_t size = protobuf_c_message_get_packed_size(request), wire_size = htonl(size);
    uint8_t frame[GRPC_PREFIX_SIZE + size];
    frame[0] = 0; /* not compressed */
    memcpy(frame + 1, &wire_size, sizeof wire_size);
    protobuf_c_message_pack(request, frame + GRPC_PREFIX_SIZE);

    add_header(x, "content-type", "application/grpc");
    add_header(x, "te", "trailers");
    add_header(x, "grpc-timeout", txbox_call_grpc_timeout(call));
    curl_easy_setopt(x->curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE);
    curl_easy_setopt(x->curl, CURLOPT_POSTFIELDSIZE, (long)sizeof frame);
    curl_easy_setopt(x->curl, CURLOPT_COPYPOSTFIELDS, frame);
    CURLcode rc = curl_easy_perform(x->curl);
    if (rc != CURLE_OK)
        return rc == CURLE_OPERATION_TIMEDOUT ? GRPC_DEADLINE_EXCEEDED : GRPC_UNAVAILABLE;
    const char *status = header(x, "grpc-status");
    return status ? (int)strtol(status, NULL, 10) : GRPC_UNKNOWN;
}

txbox_call_outcome ask_risk(txbox_call *call, void *argument)
{
    const payment *p = argument;
    Payments__Payment request = PAYMENTS__PAYMENT__INIT;
    request.account = (char *)p->account;
    request.cents = p->cents;
    exchange x;
    begin(&x, call, "RISK_URL", "payments.Risk/Screen");
    txbox_call_outcome outcome = txbox_call_grpc(call, perform_grpc(&x, call, &request.base));
    if (outcome != TXBOX_CALL_SUCCESS)
        return end(&x, outcome);

    Payments__Verdict *verdict =
        x.size < GRPC_PREFIX_SIZE ? NULL
                                  : payments__verdict__unpack(NULL, x.size - GRPC_PREFIX_SIZE,
                                                              (uint8_t *)x.body + GRPC_PREFIX_SIZE);
    if (verdict == NULL)
        return end(&x, txbox_call_explain(call, TXBOX_CALL_FAILED, "the verdict is unreadable"));
    outcome = verdict->approved ? TXBOX_CALL_SUCCESS : TXBOX_CALL_REFUSED;
    payments__verdict__free_unpacked(verdict, NULL);
    return end(&x, outcome);
}
