/* A call's way: the gate, its record, its deadline, the call, and then who pays for a failure.
 * Nothing is retried here. A failed call ends the attempt, and the message comes back from parking.
 */
#include "consumer/guard/call_key.h"
#include "consumer/guard/charge.h"
#include "core/base/clock.h"
#include "core/base/memory.h"
#include "core/base/text.h"
#include "core/resilience/deadline.h"

#include <inttypes.h>
#include <utlist.h>

typedef struct txbox_answered_call {
    txbox_dependency *dependency;
    const char *name;
    int64_t began_us; /* 0 if the dependency itself did not answer */
    txbox_reply reply;
    struct txbox_answered_call *next;
} answered_call;

static _Thread_local txbox_calls *running;

/* ---- The two ways in which a call returns ---- */

static const txbox_reply *answer(const txbox_call *call, int64_t began_us, txbox_reply reply)
{
    size_t name_size = strlen(call->request->name) + 1;
    reply.data = call->reply.data;
    reply.size = call->reply.size;
    answered_call *answered = txbox_scratch(call->tx, sizeof *answered);
    *answered = (answered_call){
        .dependency = call->dependency,
        .name = memcpy(txbox_scratch(call->tx, name_size), call->request->name, name_size),
        .began_us = began_us,
        .reply = reply,
    };
    LL_PREPEND(running->answered, answered);
    return &answered->reply;
}

static const txbox_reply *end_attempt(txbox_outcome verdict)
{
    running->is_over = true;
    running->verdict = verdict;
    return NULL;
}

static const txbox_reply *insist_on(txbox_tx *tx, txbox_outcome verdict)
{
    txbox_tx_insist(tx);
    return end_attempt(verdict);
}

/* ---- When there is no answer ---- */

static int64_t time_for(const txbox_call *call)
{
    return txbox_deadline_share_ms(call->settings.call_timeout_ms, running->timeout_ms,
                                   txbox_time_left_ms(call->tx));
}

static const txbox_reply *fall_back(const txbox_call *failed, const char *why)
{
    txbox_call call = *failed;
    if (call.request->fallback == NULL ||
        txbox_call_run(&call, call.request->fallback, call.request->argument, time_for(&call)) !=
            TXBOX_CALL_SUCCESS ||
        running->is_over)
        return NULL;
    txbox_gate_note_fallback(&call.dependency->gate, call.tx, why);
    return answer(&call, 0, (txbox_reply){.is_degraded = true});
}

static const txbox_reply *turn_away(const txbox_call *call, const txbox_ticket *ticket)
{
    const txbox_reply *reply = NULL;
    if (ticket->admission == TXBOX_CIRCUIT_OPEN)
        reply = fall_back(call, "its circuit is open");
    if (reply != NULL || running->is_over)
        return reply;
    running->stall_us = txbox_ticket_stall_us(ticket);
    return end_attempt(txbox_gate_send_away(&call->dependency->gate, ticket));
}

static const txbox_reply *leave_in_doubt(const txbox_call *call, const char *why)
{
    return end_attempt(txbox_intent_leave_in_doubt(call->tx, call->dependency->name,
                                                   call->request->name, call->key, why));
}

static const txbox_reply *fail(const txbox_call *call, const txbox_ticket *ticket,
                               txbox_call_outcome outcome)
{
    const char *why = *call->explanation ? call->explanation : txbox_call_outcome_name(outcome);
    txbox_log_context context = txbox_gate_log_context(&call->dependency->gate, call->tx);
    txbox_log(TXBOX_LOG_WARN, "call.failed", &context, "%s: %s", call->request->name, why);

    txbox_charge charge = txbox_charge_failure(call, ticket->key, outcome);
    if (outcome == TXBOX_CALL_UNKNOWN && !call->dependency->is_idempotent)
        return leave_in_doubt(call, why);

    if (charge.may_fall_back) {
        const txbox_reply *reply = fall_back(call, "its retries are spent");
        if (reply != NULL || running->is_over)
            return reply;
    }

    if (charge.is_last)
        txbox_charge_forget(call->dependency, call->tx, 0);
    if (!charge.is_free)
        txbox_tx_limit_attempts(call->tx, charge.is_last ? 1 : call->settings.retry_max_attempts);
    return insist_on(
        call->tx, txbox_tx_conclude(call->tx, charge.is_free ? TXBOX_BLOCKED : TXBOX_RETRY,
                                    charge.is_free ? "dependency_unavailable" : "dependency_failed",
                                    charge.delay_ms, "%s: %s: %s", call->dependency->gate.title,
                                    call->request->name, why));
}

/* ---- Making it ---- */

static txbox_call_outcome run_and_measure(txbox_call *call, int64_t time_ms)
{
    txbox_dependency *dependency = call->dependency;
    int64_t began_us = txbox_now_us();
    running->is_calling = true;
    txbox_call_outcome outcome =
        dependency->stub
            ? txbox_call_run(call, dependency->stub, dependency->stub_user, time_ms)
            : txbox_call_run(call, call->request->run, call->request->argument, time_ms);
    running->is_calling = false;

    txbox_series_observe(dependency->series.seconds, (double)(txbox_now_us() - began_us) / 1e6);
    txbox_series_add(dependency->series.calls[outcome - TXBOX_CALL_SUCCESS], 1);
    if (txbox_call_time_left_ms(call) == 1) {
        txbox_log_context context = txbox_gate_log_context(&dependency->gate, call->tx);
        txbox_series_add(dependency->series.timeouts, 1);
        txbox_log(TXBOX_LOG_WARN, "call.timeout", &context, "%s used up its %" PRId64 " ms",
                  call->request->name, time_ms);
    }
    return outcome;
}

static const txbox_reply *make(txbox_call *call, const txbox_ticket *ticket,
                               const txbox_intent *intent)
{
    txbox_gate *gate = &call->dependency->gate;
    int64_t time_ms = time_for(call);
    txbox_call_outcome outcome = time_ms > 0 ? run_and_measure(call, time_ms) : TXBOX_CALL_FAILED;
    if (time_ms == 0)
        txbox_gate_turn_back(gate, ticket);
    else if (outcome == TXBOX_CALL_REFUSED)
        txbox_gate_leave(gate, ticket, TXBOX_SEEN_NOTHING);
    else
        txbox_gate_leave(gate, ticket,
                         outcome == TXBOX_CALL_SUCCESS ? TXBOX_SEEN_SUCCESS : TXBOX_SEEN_FAILURE);
    if (intent->db != NULL)
        txbox_intent_end(intent, call, outcome);

    if (time_ms == 0)
        return insist_on(call->tx, txbox_tx_conclude(call->tx, TXBOX_RETRY, "timeout", 0,
                                                     "no time was left to call %s", gate->title));
    if (outcome == TXBOX_CALL_SUCCESS || outcome == TXBOX_CALL_REFUSED)
        return answer(call, ticket->entered_us,
                      (txbox_reply){.is_refusal = outcome == TXBOX_CALL_REFUSED});
    return fail(call, ticket, outcome);
}

static const txbox_reply *pass_gate(txbox_call *call)
{
    txbox_dependency *dependency = call->dependency;
    txbox_ticket ticket = {
        .tx = call->tx,
        .settings = &call->settings,
        .toll = call->request->toll,
        .is_retry =
            txbox_attempt(call->tx) > 1 || txbox_charge_has_failed_before(dependency, call->tx),
        .is_under_way = running->answered != NULL,
    };
    bool is_admitted = txbox_gate_enter(&dependency->gate, &ticket);

    /* Even at a shut gate: a call that was made before must not wait, still less fall back. */
    txbox_intent intent = {0};
    txbox_intent_state state = TXBOX_INTENT_NEW;
    if (!dependency->is_idempotent && !dependency->gate.consumer->guards->is_rehearsing)
        state = txbox_intent_begin(&intent, call, is_admitted);
    if (state == TXBOX_INTENT_NEW)
        return is_admitted ? make(call, &ticket, &intent) : turn_away(call, &ticket);

    if (is_admitted)
        txbox_gate_turn_back(&dependency->gate, &ticket);
    if (state == TXBOX_INTENT_FAILED)
        return end_attempt(TXBOX_RETRY);
    if (state == TXBOX_INTENT_IN_DOUBT)
        return leave_in_doubt(call, NULL);
    return answer(call, 0, (txbox_reply){.is_refusal = state == TXBOX_INTENT_REFUSED});
}

static const char *fault_in(const txbox_dependency *dependency, const txbox_request *request)
{
    if (dependency == NULL)
        return "it was not declared with txbox_consumer_depend_on()";
    if (request == NULL || request->run == NULL || request->name == NULL ||
        !txbox_text_is_valid(txbox_bytes_of(request->name)))
        return "a request needs a function, and a name in UTF-8";
    if (dependency->gate.consumer->guards->is_rehearsing && dependency->stub == NULL)
        return "a call cannot be rolled back, so give it a stub with txbox_test_stub()";
    return running->is_calling ? "a call cannot be made inside another" : NULL;
}

const txbox_reply *txbox_dependency_call(txbox_tx *tx, const char *name,
                                         const txbox_request *request)
{
    if (running == NULL) {
        txbox_error err;
        txbox_error_set(&err, TXBOX_INVALID, "a dependency was called off the handler's thread");
        txbox_tx_fail(tx, &err);
        return NULL;
    }
    if (running->is_over)
        return NULL;
    txbox_dependency *dependency =
        txbox_guards_find_dependency(txbox_tx_handler(tx)->consumer->guards, name);
    const char *fault = fault_in(dependency, request);
    if (fault != NULL)
        return insist_on(tx, txbox_tx_conclude(tx, TXBOX_REJECT, "bad_call", 0,
                                               "cannot call \"%s\": %s", name ? name : "", fault));
    if (!txbox_tx_prepare_call(tx))
        return end_attempt(TXBOX_RETRY);

    uint32_t ordinal = 0;
    const answered_call *earlier;
    LL_FOREACH (running->answered, earlier)
        ordinal += earlier->dependency == dependency && strcmp(earlier->name, request->name) == 0;
    txbox_call call;
    txbox_call_init(&call, tx, dependency, request);
    return txbox_call_derive_key(&call, ordinal) ? pass_gate(&call) : end_attempt(TXBOX_RETRY);
}

txbox_outcome txbox_calls_run(txbox_calls *calls, txbox_tx *tx, txbox_handler_fn handle)
{
    calls->timeout_ms = txbox_tx_settings(tx)->attempt_timeout_ms;
    running = calls;
    txbox_outcome outcome = handle(tx, txbox_tx_message(tx), txbox_tx_handler(tx)->user);
    running = NULL;
    if (calls->is_over)
        return calls->verdict;

    /* Only when no call failed. Otherwise a service with one broken endpoint would bear witness
     * against every message that needs two. */
    const answered_call *answered;
    LL_FOREACH (calls->answered, answered)
        txbox_charge_forget(answered->dependency, tx, answered->began_us);
    return outcome;
}
