/* The pure parts that say how long: bucket, waitlist, budget, bulkhead, backoff and deadline. */
#include "core/resilience/backoff.h"
#include "core/resilience/bulkhead.h"
#include "core/resilience/deadline.h"
#include "core/resilience/retry_after.h"
#include "core/resilience/retry_budget.h"
#include "core/resilience/waitlist.h"
#include "dice.h"

enum { ROUNDS = 200, STEPS = 200, SECOND_US = 1000000 };

static void no_span_of_time_gets_more_than_the_burst_and_the_rate(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        dice d = dice_for_round(round);
        txbox_rate rate = {0.1 + chance(&d) * 1000, (double)roll(&d, 1, 50)};
        txbox_token_bucket bucket = {0};
        int64_t now_us = roll(&d, 0, INT32_MAX), at_us[STEPS];
        double costs[STEPS];
        for (int i = 0; i < STEPS; i++) {
            costs[i] = (double)roll(&d, 1, (int64_t)rate.burst);
            now_us += chance(&d) < 0.1 ? roll(&d, 0, SECOND_US) : 0;
            at_us[i] = now_us + txbox_token_bucket_wait_us(&bucket, rate, costs[i], now_us);
            txbox_token_bucket_take(&bucket, rate, costs[i], now_us);

            double spent = 0;
            for (int first = i; first >= 0; first--) {
                spent += costs[first];
                double span_s = (double)(at_us[i] - at_us[first] + 1) / SECOND_US;
                assert_true(spent <= rate.burst + rate.per_second * span_s + 1e-6);
            }
        }
    }
}

static void a_bucket_asks_for_exactly_the_wait_that_is_needed(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        dice d = dice_for_round(round);
        txbox_rate rate = {0.01 + chance(&d) * 500, (double)roll(&d, 0, 20)};
        txbox_token_bucket bucket = {0};
        int64_t now_us = 0;
        for (int i = 0; i < STEPS; i++) {
            double cost = (double)roll(&d, 1, 30); /* at times more than the burst */
            int64_t wait_us = txbox_token_bucket_wait_us(&bucket, rate, cost, now_us);
            if (wait_us > 2)
                assert_true(txbox_token_bucket_wait_us(&bucket, rate, cost, now_us + wait_us - 2));
            now_us += wait_us;
            assert_int_equal(txbox_token_bucket_wait_us(&bucket, rate, cost, now_us), 0);
            txbox_token_bucket_take(&bucket, rate, cost, now_us);
        }
    }
}

static void a_refund_restores_a_bucket_but_never_overfills_it(void **state)
{
    (void)state;
    txbox_rate rate = {1, 5};
    txbox_token_bucket bucket = {0};
    txbox_token_bucket_take(&bucket, rate, 4, 0);
    txbox_token_bucket_take(&bucket, rate, -3, 0);
    assert_int_equal(txbox_token_bucket_wait_us(&bucket, rate, 5, 0), SECOND_US);
    txbox_token_bucket_take(&bucket, rate, -3, 0);
    txbox_token_bucket_take(&bucket, rate, 5, 0);
    assert_int_equal(txbox_token_bucket_wait_us(&bucket, rate, 1, 0), SECOND_US);
    assert_int_equal(txbox_token_bucket_wait_us(&bucket, (txbox_rate){0}, 1e9, 0), 0);
}

static void turns_are_spaced_and_no_wait_is_over_a_minute(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        dice d = dice_for_round(round);
        txbox_waitlist list = {0};
        int64_t spacing_us = roll(&d, 1, SECOND_US), now_us = 0;
        for (int i = 0; i < STEPS; i++) {
            int64_t last_us = list.last_turn_us, least_us = roll(&d, 0, SECOND_US);
            int64_t wait_us = txbox_waitlist_join(&list, least_us, spacing_us, now_us, chance(&d));
            assert_in_range(wait_us, least_us, TXBOX_WAITLIST_MAX_US);
            if (last_us > now_us && list.last_turn_us != last_us)
                assert_true(now_us + wait_us >= last_us + spacing_us);
            now_us += roll(&d, 0, spacing_us / 4);
        }
    }
}

static void retries_keep_to_their_share_and_never_stop(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        dice d = dice_for_round(round);
        txbox_retry_budget budget = {0};
        double share = (double)roll(&d, 1, 100) / 100;
        int64_t firsts = 0, retries = 0, now_us = 0;
        for (int i = 0; i < 10 * STEPS; i++, now_us += roll(&d, 0, 2000)) {
            if (chance(&d) < 0.3) {
                firsts++;
                txbox_retry_budget_earn(&budget, share);
            } else {
                retries += txbox_retry_budget_spend(&budget, share, now_us);
            }
        }
        int64_t free_retries = TXBOX_BUDGET_FREE_PER_SECOND * (now_us / SECOND_US + 2);
        int64_t earned = (int64_t)(share * (double)firsts);
        assert_in_range(retries, earned * 9 / 10, earned + free_retries);
        assert_true(txbox_retry_budget_spend(&budget, share, now_us + SECOND_US));
    }
}

static void a_bulkhead_is_full_exactly_at_its_size(void **state)
{
    (void)state;
    dice d = dice_for_round(0);
    txbox_bulkhead bulkhead = {0};
    for (int64_t i = 0, held = 0; i < ROUNDS * STEPS; i++) {
        int64_t size = roll(&d, 1, 8);
        assert_int_equal(txbox_bulkhead_has_room(&bulkhead, size), held < size);
        assert_true(txbox_bulkhead_has_room(&bulkhead, 0));
        if (held < size) {
            txbox_bulkhead_enter(&bulkhead);
            held++;
        } else {
            txbox_bulkhead_leave(&bulkhead, roll(&d, 1000, 2000));
            held--;
            assert_in_range(txbox_bulkhead_spacing_us(&bulkhead), 1000 / 8, 2001);
        }
    }
}

static void backoff_doubles_to_its_cap_and_spreads_over_the_upper_half(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        dice d = dice_for_round(round);
        int64_t first_ms = roll(&d, 0, 5000), cap_ms = roll(&d, 0, INT32_MAX);
        int64_t ceiling_ms = MIN(first_ms, cap_ms);
        for (int64_t failures = 1; failures < 100; failures++) {
            assert_int_equal(txbox_backoff_ms(first_ms, cap_ms, failures, 0), ceiling_ms);
            int64_t wait_ms = txbox_backoff_ms(first_ms, cap_ms, failures, chance(&d));
            assert_in_range(wait_ms, ceiling_ms / 2, ceiling_ms);
            ceiling_ms = MIN(ceiling_ms * 2, cap_ms);
        }
        assert_int_equal(txbox_backoff_ms(first_ms, cap_ms, INT64_MAX, 0), ceiling_ms);
    }
}

static void a_call_fits_within_its_attempt_or_is_not_made(void **state)
{
    (void)state;
    dice d = dice_for_round(0);
    for (int i = 0; i < ROUNDS * STEPS; i++) {
        int64_t call_ms = roll(&d, 1, 60000), attempt_ms = roll(&d, 10, 60000);
        int64_t left_ms = roll(&d, 0, attempt_ms);
        int64_t share_ms = txbox_deadline_share_ms(call_ms, attempt_ms, left_ms);
        assert_in_range(share_ms, 0, MIN(call_ms, left_ms - left_ms / 10));
        if (left_ms > attempt_ms / 5)
            assert_true(share_ms > 0);
    }
    assert_int_equal(txbox_deadline_share_ms(10000, 30000, 30000), 10000);
    assert_int_equal(txbox_deadline_share_ms(10000, 30000, 500), 0);
}

static void retry_after_is_read_as_seconds_and_as_every_form_of_date(void **state)
{
    (void)state;
    const int64_t now_ms = 784111770000; /* 1994-11-06 08:49:30 UTC */
    static const struct {
        const char *value;
        int64_t wait_ms;
    } cases[] = {
        {"120", 120000},
        {" 7 \r\n", 7000},
        {"1.5", 1500},
        {"Sun, 06 Nov 1994 08:49:37 GMT", 7000},
        {"sun, 6 NOV 1994 08:49:37 GMT\r\n", 7000},
        {"Sunday, 06-Nov-94 08:49:37 GMT", 7000},
        {"Sun Nov  6 08:49:37 1994", 7000},
        {"Sun, 06 Nov 1994 08:49:00 GMT", 0},
        {"Fri, 31 Dec 9999 23:59:59 GMT", TXBOX_RETRY_AFTER_MAX_MS},
        {"99999999999999999999999999", TXBOX_RETRY_AFTER_MAX_MS},
        {"-5", 0},
        {"soon", 0},
        {"nan", 0},
        {"", 0},
        {NULL, 0},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        assert_int_equal(txbox_retry_after_ms(cases[i].value, now_ms), cases[i].wait_ms);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_span_of_time_gets_more_than_the_burst_and_the_rate),
        cmocka_unit_test(a_bucket_asks_for_exactly_the_wait_that_is_needed),
        cmocka_unit_test(a_refund_restores_a_bucket_but_never_overfills_it),
        cmocka_unit_test(turns_are_spaced_and_no_wait_is_over_a_minute),
        cmocka_unit_test(retries_keep_to_their_share_and_never_stop),
        cmocka_unit_test(a_bulkhead_is_full_exactly_at_its_size),
        cmocka_unit_test(backoff_doubles_to_its_cap_and_spreads_over_the_upper_half),
        cmocka_unit_test(a_call_fits_within_its_attempt_or_is_not_made),
        cmocka_unit_test(retry_after_is_read_as_seconds_and_as_every_form_of_date),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
