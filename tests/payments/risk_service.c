#include "risk_service.h"

#include "support/test.h"

#include <grpc/byte_buffer_reader.h>
#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <pthread.h>
#include <risk.pb-c.h>

typedef struct {
    risk_service service;
    grpc_server *server;
    grpc_completion_queue *queue;
    pthread_t thread;
} running_service;

static bool await(const running_service *r, void *tag)
{
    return grpc_completion_queue_pluck(r->queue, tag, gpr_inf_future(GPR_CLOCK_REALTIME), NULL)
        .success;
}

static void perform(const running_service *r, grpc_call *call, grpc_op *ops, size_t count)
{
    if (grpc_call_start_batch(call, ops, count, ops, NULL) != GRPC_CALL_OK)
        abort();
    await(r, ops);
}

static grpc_byte_buffer *decide(grpc_byte_buffer *request)
{
    grpc_byte_buffer_reader reader;
    grpc_byte_buffer_reader_init(&reader, request);
    grpc_slice in = grpc_byte_buffer_reader_readall(&reader);
    Payments__Payment *payment =
        payments__payment__unpack(NULL, GRPC_SLICE_LENGTH(in), GRPC_SLICE_START_PTR(in));
    Payments__Verdict verdict = PAYMENTS__VERDICT__INIT;
    verdict.approved = payment->cents < 1000000;
    payments__payment__free_unpacked(payment, NULL);
    grpc_slice_unref(in);
    grpc_byte_buffer_reader_destroy(&reader);

    grpc_slice out = grpc_slice_malloc(payments__verdict__get_packed_size(&verdict));
    payments__verdict__pack(&verdict, GRPC_SLICE_START_PTR(out));
    grpc_byte_buffer *reply = grpc_raw_byte_buffer_create(&out, 1);
    grpc_slice_unref(out);
    return reply;
}

static void answer(running_service *r, grpc_call *call, const grpc_call_details *details)
{
    gpr_timespec left = gpr_time_sub(details->deadline, gpr_now(details->deadline.clock_type));
    r->service.last_limit_ms = gpr_time_to_millis(left);
    bool is_silent = r->service.is_silent;
    r->service.calls++;

    grpc_byte_buffer *request = NULL;
    perform(r, call, &(grpc_op){GRPC_OP_RECV_MESSAGE, .data.recv_message = {&request}}, 1);
    bool is_known = grpc_slice_str_cmp(details->method, "/payments.Risk/Screen") == 0;
    grpc_byte_buffer *reply = request && is_known && !is_silent ? decide(request) : NULL;
    int was_cancelled;
    grpc_op ops[] = {
        {GRPC_OP_RECV_CLOSE_ON_SERVER, .data.recv_close_on_server = {&was_cancelled}},
        {GRPC_OP_SEND_INITIAL_METADATA},
        {GRPC_OP_SEND_MESSAGE, .data.send_message = {reply}},
        {GRPC_OP_SEND_STATUS_FROM_SERVER, .data.send_status_from_server.status = GRPC_STATUS_OK},
    };
    perform(r, call, ops, reply ? sizeof ops / sizeof ops[0] : 1);
    grpc_byte_buffer_destroy(request);
    grpc_byte_buffer_destroy(reply);
}

static void *serve(void *argument)
{
    running_service *r = argument;
    for (bool is_up = true; is_up;) {
        grpc_call *call;
        grpc_call_details details;
        grpc_metadata_array metadata;
        grpc_call_details_init(&details);
        grpc_metadata_array_init(&metadata);
        is_up = grpc_server_request_call(r->server, &call, &details, &metadata, r->queue, r->queue,
                                         &call) == GRPC_CALL_OK &&
                await(r, &call);
        if (is_up) {
            answer(r, call, &details);
            grpc_call_unref(call);
        }
        grpc_call_details_destroy(&details);
        grpc_metadata_array_destroy(&metadata);
    }
    return NULL;
}

static void stop(void *argument)
{
    running_service *r = argument;
    grpc_server_shutdown_and_notify(r->server, r->queue, r);
    grpc_server_cancel_all_calls(r->server);
    await(r, r);
    pthread_join(r->thread, NULL);
    grpc_server_destroy(r->server);
    grpc_completion_queue_destroy(r->queue);
    grpc_shutdown_blocking();
}

risk_service *start_risk_service(void)
{
    grpc_init();
    running_service *r = test_memory(sizeof *r);
    r->queue = grpc_completion_queue_create_for_pluck(NULL);
    r->server = grpc_server_create(NULL, NULL);
    grpc_server_register_completion_queue(r->server, r->queue, NULL);
    grpc_server_credentials *plain = grpc_insecure_server_credentials_create();
    r->service.port =
        grpc_server_add_http2_port(r->server, textf("127.0.0.1:%d", free_port()), plain);
    grpc_server_credentials_release(plain);
    assert_true(r->service.port > 0);
    grpc_server_start(r->server);
    assert_int_equal(pthread_create(&r->thread, NULL, serve, r), 0);
    defer(stop, r);
    return &r->service;
}
