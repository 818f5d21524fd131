/* What HTTP and gRPC statuses say about a call. Where one leaves room for doubt, it is unknown. */
#include "consumer/guard/call.h"
#include "core/base/clock.h"
#include "core/base/memory.h"
#include "core/resilience/retry_after.h"

static txbox_call_outcome outcome_of_http(long status)
{
    switch (status) {
    case 401: /* expired credentials are an outage, not an answer about this message */
    case 407:
    case 408:
    case 421:
    case 425:
    case 429:
    case 501:
    case 503:
        return TXBOX_CALL_UNAVAILABLE;
    case 301: /* a redirect that was not followed; 302 and 303 can come after the work */
    case 307:
    case 308:
    case 403:
    case 405:
    case 409: /* how a service says that a request with this key is still running */
    case 423:
        return TXBOX_CALL_FAILED;
    case 304:
        return TXBOX_CALL_SUCCESS;
    default:
        if (status / 100 == 2)
            return TXBOX_CALL_SUCCESS;
        return status / 100 == 4 ? TXBOX_CALL_REFUSED : TXBOX_CALL_UNKNOWN;
    }
}

txbox_call_outcome txbox_call_http(txbox_call *call, long status, const char *retry_after)
{
    if (retry_after != NULL)
        txbox_call_set_retry_after(call, txbox_retry_after_ms(retry_after, txbox_wall_us() / 1000));
    if (status == 0)
        return txbox_call_explain(call, TXBOX_CALL_UNKNOWN, "no HTTP response");
    return txbox_call_explain(call, outcome_of_http(status), "HTTP %ld", status);
}

txbox_call_outcome txbox_call_grpc(txbox_call *call, int status)
{
    static const struct {
        const char *name;
        txbox_call_outcome outcome;
        bool may_follow_the_work;
    } codes[] = {
        {"OK", TXBOX_CALL_SUCCESS},
        {"CANCELLED", TXBOX_CALL_UNKNOWN},
        {"UNKNOWN", TXBOX_CALL_UNKNOWN},
        {"INVALID_ARGUMENT", TXBOX_CALL_REFUSED},
        {"DEADLINE_EXCEEDED", TXBOX_CALL_UNKNOWN},
        {"NOT_FOUND", TXBOX_CALL_REFUSED},
        {"ALREADY_EXISTS", TXBOX_CALL_REFUSED},
        {"PERMISSION_DENIED", TXBOX_CALL_FAILED},
        {"RESOURCE_EXHAUSTED", TXBOX_CALL_UNAVAILABLE, true}, /* a reply that was too large */
        {"FAILED_PRECONDITION", TXBOX_CALL_REFUSED},
        {"ABORTED", TXBOX_CALL_FAILED},
        {"OUT_OF_RANGE", TXBOX_CALL_REFUSED},
        {"UNIMPLEMENTED", TXBOX_CALL_UNAVAILABLE},
        {"INTERNAL", TXBOX_CALL_UNKNOWN},
        {"UNAVAILABLE", TXBOX_CALL_UNAVAILABLE, true}, /* a connection that broke in mid-call */
        {"DATA_LOSS", TXBOX_CALL_UNKNOWN},
        {"UNAUTHENTICATED", TXBOX_CALL_UNAVAILABLE},
    };
    if (status < 0 || (size_t)status >= TXBOX_LENGTH(codes))
        return txbox_call_explain(call, TXBOX_CALL_UNKNOWN, "gRPC status %d", status);
    bool is_in_doubt = codes[status].may_follow_the_work && !call->dependency->is_idempotent;
    return txbox_call_explain(call, is_in_doubt ? TXBOX_CALL_UNKNOWN : codes[status].outcome,
                              "gRPC %s", codes[status].name);
}
