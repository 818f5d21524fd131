/* What a call's function is given to work with, and the bound on what a gate remembers. */
#include "consumer/attempt/call.h"
#include "core/base/clock.h"
#include "support/test.h"

static void http_statuses_that_leave_doubt_are_unknown(void **state)
{
    (void)state;
    static const struct {
        txbox_call_outcome if_idempotent, if_not;
        long statuses[10];
    } rows[] = {
        {TXBOX_CALL_SUCCESS, TXBOX_CALL_SUCCESS, {200, 201, 202, 204, 299, 304}},
        {TXBOX_CALL_REFUSED, TXBOX_CALL_REFUSED, {400, 402, 404, 410, 412, 422}},
        {TXBOX_CALL_UNAVAILABLE, TXBOX_CALL_UNAVAILABLE, {401, 407, 421, 425, 429, 501}},
        {TXBOX_CALL_UNAVAILABLE, TXBOX_CALL_UNKNOWN, {408, 503}},
        {TXBOX_CALL_FAILED, TXBOX_CALL_FAILED, {307, 308, 403, 405}},
        {TXBOX_CALL_FAILED, TXBOX_CALL_UNKNOWN, {301, 409, 423}},
        {TXBOX_CALL_UNKNOWN, TXBOX_CALL_UNKNOWN, {302, 303, 444, 460, 499, 500, 502, 504, -204}},
    };
    txbox_dependency idempotent = {.is_idempotent = true}, other = {0};
    txbox_call call = {.dependency = &idempotent}, payment = {.dependency = &other};
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        for (const long *status = rows[i].statuses; *status != 0; status++) {
            assert_int_equal(txbox_call_http(&call, *status, NULL), rows[i].if_idempotent);
            assert_int_equal(txbox_call_http(&payment, *status, NULL), rows[i].if_not);
        }
    }
    assert_int_equal(txbox_call_http(&call, 0, NULL), TXBOX_CALL_UNKNOWN);

    txbox_call_http(&call, 429, "30");
    assert_int_equal(call.retry_after_ms, 30000);
    assert_string_equal(call.explanation, "HTTP 429");
}

static void grpc_unavailable_is_safe_to_repeat_only_when_idempotent(void **state)
{
    (void)state;
    txbox_dependency dependency = {.is_idempotent = true};
    txbox_call call = {.dependency = &dependency};
    assert_int_equal(txbox_call_grpc(&call, 0), TXBOX_CALL_SUCCESS);
    assert_int_equal(txbox_call_grpc(&call, 3), TXBOX_CALL_REFUSED);
    assert_int_equal(txbox_call_grpc(&call, 4), TXBOX_CALL_UNKNOWN);
    assert_int_equal(txbox_call_grpc(&call, 10), TXBOX_CALL_FAILED);
    assert_int_equal(txbox_call_grpc(&call, 16), TXBOX_CALL_UNAVAILABLE);
    assert_int_equal(txbox_call_grpc(&call, 17), TXBOX_CALL_UNKNOWN);
    assert_int_equal(txbox_call_grpc(&call, -1), TXBOX_CALL_UNKNOWN);
    assert_int_equal(txbox_call_grpc(&call, 14), TXBOX_CALL_UNAVAILABLE);
    dependency.is_idempotent = false;
    assert_int_equal(txbox_call_grpc(&call, 8), TXBOX_CALL_UNKNOWN);
    assert_int_equal(txbox_call_grpc(&call, 10), TXBOX_CALL_UNKNOWN);
    assert_int_equal(txbox_call_grpc(&call, 12), TXBOX_CALL_UNKNOWN);
    assert_int_equal(txbox_call_grpc(&call, 16), TXBOX_CALL_UNAVAILABLE);
    assert_int_equal(txbox_call_grpc(&call, 14), TXBOX_CALL_UNKNOWN);
    assert_string_equal(call.explanation, "gRPC UNAVAILABLE");
}

static void time_left_is_never_zero_which_clients_take_for_no_limit(void **state)
{
    (void)state;
    txbox_call call = {.deadline_ms = txbox_now_ms() - 5};
    assert_int_equal(txbox_call_time_left_ms(&call), 1);
    assert_string_equal(txbox_call_grpc_timeout(&call), "1m");

    int64_t before_ms = txbox_wall_us() / 1000;
    call.deadline_ms = txbox_now_ms() + 60000;
    int64_t deadline_ms = txbox_call_deadline_unix_ms(&call);
    assert_in_range(deadline_ms, before_ms + 30000, txbox_wall_us() / 1000 + 60000);
}

static void a_flood_of_tenants_evicts_only_the_least_recent(void **state)
{
    (void)state;
    txbox_recent recent = {0};
    for (int64_t key = 1; key <= 2 * TXBOX_RECENT_MAX; key++) {
        ++*(int64_t *)txbox_recent_use(&recent, key, sizeof(int64_t));
        ++*(int64_t *)txbox_recent_use(&recent, 0, sizeof(int64_t));
    }
    assert_int_equal(*(int64_t *)txbox_recent_find(&recent, 0), 2 * TXBOX_RECENT_MAX);
    assert_null(txbox_recent_find(&recent, TXBOX_RECENT_MAX + 1));
    assert_non_null(txbox_recent_find(&recent, TXBOX_RECENT_MAX + 2));
    txbox_recent_clear(&recent);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(http_statuses_that_leave_doubt_are_unknown),
        cmocka_unit_test(grpc_unavailable_is_safe_to_repeat_only_when_idempotent),
        cmocka_unit_test(time_left_is_never_zero_which_clients_take_for_no_limit),
        cmocka_unit_test(a_flood_of_tenants_evicts_only_the_least_recent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
