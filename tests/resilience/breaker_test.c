/* The pure parts that tell an outage from a bad message: the breaker, and blame. */
#include "core/resilience/blame.h"
#include "core/resilience/breaker.h"
#include "dice.h"

enum { ROUNDS = 200, STEPS = 1000, OPEN_MS = 1000 };

static const txbox_breaker_rules rules = {.min_calls = 20,
                                          .failure_rate = 0.5,
                                          .slow_rate = 0.8,
                                          .consecutive = 5,
                                          .open_ms = OPEN_MS,
                                          .probes = 2};

/* False if the breaker turned it away. */
static bool call(txbox_breaker *breaker, int64_t key, txbox_seen seen, int64_t now_ms)
{
    if (txbox_breaker_admit(breaker, &rules, key, now_ms) > 0)
        return false;
    txbox_breaker_record(breaker, &rules, breaker->epoch, key, seen, now_ms);
    return true;
}

/* Keys 1 to 5 have failed, at time 0. */
static txbox_breaker opened(void)
{
    txbox_breaker breaker = {0};
    for (int key = 1; key <= rules.consecutive; key++) {
        assert_int_equal(breaker.state, TXBOX_CLOSED);
        call(&breaker, key, TXBOX_SEEN_FAILURE, 0);
    }
    assert_int_equal(breaker.state, TXBOX_OPEN);
    return breaker;
}

static void a_breaker_opens_waits_probes_and_closes(void **state)
{
    (void)state;
    txbox_breaker breaker = opened();
    assert_int_equal(txbox_breaker_admit(&breaker, &rules, 10, 400), OPEN_MS - 400);
    assert_true(call(&breaker, 10, TXBOX_SEEN_FAILURE, OPEN_MS));
    assert_int_equal(breaker.state, TXBOX_OPEN);
    assert_true(call(&breaker, 11, TXBOX_SEEN_SUCCESS, 2 * OPEN_MS));
    assert_int_equal(breaker.state, TXBOX_HALF_OPEN);
    assert_true(call(&breaker, 12, TXBOX_SEEN_SUCCESS, 2 * OPEN_MS));
    assert_int_equal(breaker.state, TXBOX_CLOSED);
    assert_true(call(&breaker, 1, TXBOX_SEEN_FAILURE, 2 * OPEN_MS));
    assert_int_equal(breaker.state, TXBOX_CLOSED);
}

static void rates_count_only_from_the_minimum_of_calls(void **state)
{
    (void)state;
    txbox_breaker failing = {0}, slow = {0};
    for (int i = 1; i <= rules.min_calls; i++) {
        assert_true(call(&failing, i, i % 2 ? TXBOX_SEEN_SUCCESS : TXBOX_SEEN_FAILURE, 0));
        assert_true(call(&slow, i, i <= 4 ? TXBOX_SEEN_SUCCESS : TXBOX_SEEN_SLOW, 0));
    }
    assert_int_equal(failing.state, TXBOX_OPEN);
    assert_int_equal(slow.state, TXBOX_OPEN);
}

static void two_bad_keys_and_any_refusals_never_open_it(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        dice d = dice_for_round(round);
        txbox_breaker breaker = {0};
        for (int i = 0; i < STEPS; i++) {
            int64_t key = roll(&d, 1, 2 + round % 10);
            txbox_seen good = chance(&d) < 0.8 ? TXBOX_SEEN_NOTHING : TXBOX_SEEN_SUCCESS;
            assert_true(call(&breaker, key, key <= 2 ? TXBOX_SEEN_FAILURE : good, i));
        }
    }
}

static void fresh_keys_probe_first_and_bad_ones_cannot_undo_their_success(void **state)
{
    (void)state;
    txbox_breaker breaker = opened();
    assert_false(call(&breaker, 1, TXBOX_SEEN_FAILURE, OPEN_MS));
    assert_true(call(&breaker, 10, TXBOX_SEEN_SUCCESS, OPEN_MS));
    assert_true(call(&breaker, 1, TXBOX_SEEN_FAILURE, 2 * OPEN_MS));
    assert_true(call(&breaker, 11, TXBOX_SEEN_SUCCESS, 2 * OPEN_MS));
    assert_int_equal(breaker.state, TXBOX_CLOSED);
}

static void with_no_fresh_key_the_suspects_take_turns(void **state)
{
    (void)state;
    txbox_breaker breaker = opened();
    int64_t last = 0, probes = 0;
    for (int64_t now_ms = 0; now_ms < 100 * OPEN_MS; now_ms += 10) {
        for (int64_t key = 1; key <= 5; key++) {
            if (call(&breaker, key, TXBOX_SEEN_FAILURE, now_ms)) {
                assert_int_not_equal(key, last);
                last = key;
                probes++;
            }
        }
    }
    assert_in_range(probes, 50, 100);
}

static void successes_at_rest_need_not_be_recorded(void **state)
{
    (void)state;
    int skipped = 0, turned_away = 0;
    for (int round = 0; round < ROUNDS; round++) {
        dice d = dice_for_round(round);
        txbox_breaker told_all = {0}, told_less = {0};
        for (int i = 0; i < STEPS; i++) {
            int64_t key = roll(&d, 1, 20), now_ms = 100 * i;
            bool fails = i % 400 > 300 && chance(&d) < 0.6;
            txbox_seen seen = fails ? TXBOX_SEEN_FAILURE : TXBOX_SEEN_SUCCESS;
            bool skips = !fails && txbox_breaker_is_at_rest(&told_less);
            bool is_admitted = call(&told_all, key, seen, now_ms);
            assert_int_equal(skips || call(&told_less, key, seen, now_ms), is_admitted);
            skipped += skips;
            turned_away += !is_admitted;
        }
    }
    assert_true(skipped > 0 && turned_away > 0);
}

static void probes_are_bounded_and_any_history_heals(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        dice d = dice_for_round(round);
        txbox_breaker breaker = {0};
        struct {
            uint64_t epoch;
            int64_t key; /* 0 while the worker is idle */
        } workers[8] = {0};
        int64_t now_ms = 0;
        for (int i = 0; i < 2 * STEPS; i++, now_ms += roll(&d, 0, 100)) {
            int64_t w = roll(&d, 0, 7), key = roll(&d, 1, 20), probes = 0;
            txbox_seen seen = i >= STEPS         ? TXBOX_SEEN_SUCCESS
                              : chance(&d) < 0.5 ? TXBOX_SEEN_FAILURE
                                                 : (txbox_seen)roll(&d, 0, 2);
            if (workers[w].key != 0) {
                txbox_breaker_record(&breaker, &rules, workers[w].epoch, workers[w].key, seen,
                                     now_ms);
                workers[w].key = 0;
            } else if (txbox_breaker_admit(&breaker, &rules, key, now_ms) == 0) {
                assert_int_not_equal(breaker.state, TXBOX_OPEN);
                workers[w].epoch = breaker.epoch;
                workers[w].key = key;
            }
            for (w = 0; w < 8; w++)
                probes += workers[w].key != 0 && workers[w].epoch == breaker.epoch;
            if (breaker.state == TXBOX_HALF_OPEN)
                assert_in_range(probes, 0, rules.probes);
        }
        assert_int_equal(breaker.state, TXBOX_CLOSED);
    }
}

static txbox_blame fails(txbox_evidence *evidence, txbox_failure_history *all, int64_t key,
                         bool says_unavailable, int64_t now_us)
{
    txbox_failed_call failure = {key, says_unavailable, true, .max_age_us = 5000, .now_us = now_us};
    return txbox_blame_failure(evidence, &all[key], &failure);
}

static void an_outage_of_any_length_blames_nobody(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        dice d = dice_for_round(round);
        txbox_evidence evidence = {0};
        txbox_failure_history all[10] = {0};
        bool owns_up = round % 2;
        int64_t keys = roll(&d, owns_up ? 1 : TXBOX_SEVERAL_KEYS, 10);
        for (int64_t i = 0, now_us = 100; i < STEPS; i++, now_us += roll(&d, 1, 100)) {
            if (i < 20) /* late answers to calls that began before it */
                txbox_evidence_add_answer(&evidence, roll(&d, 1, 100));
            assert_int_equal(fails(&evidence, all, i % keys, owns_up, now_us), TXBOX_BLAME_OUTAGE);
        }
    }
}

static void a_message_that_fails_while_others_succeed_is_blamed(void **state)
{
    (void)state;
    txbox_evidence evidence = {0};
    txbox_failure_history all[3] = {0};
    assert_int_equal(fails(&evidence, all, 0, false, 10), TXBOX_BLAME_OUTAGE);
    assert_int_equal(fails(&evidence, all, 1, true, 11), TXBOX_BLAME_OUTAGE);
    txbox_evidence_add_answer(&evidence, 20);
    assert_int_equal(fails(&evidence, all, 0, false, 30), TXBOX_BLAME_MESSAGE);
    assert_int_equal(fails(&evidence, all, 1, true, 31), TXBOX_BLAME_MESSAGE);
    assert_int_equal(fails(&evidence, all, 0, false, 40), TXBOX_BLAME_MESSAGE);
    assert_int_equal(fails(&evidence, all, 1, true, 41), TXBOX_BLAME_OUTAGE);

    /* Once a newcomer fails too, it may be an outage again. */
    assert_int_equal(fails(&evidence, all, 2, false, 50), TXBOX_BLAME_OUTAGE);
    assert_int_equal(fails(&evidence, all, 0, false, 60), TXBOX_BLAME_OUTAGE);
}

static void a_second_outage_costs_a_survivor_of_the_first_one_attempt_at_most(void **state)
{
    (void)state;
    txbox_evidence evidence = {0};
    txbox_failure_history all[3] = {0};
    for (int key = 0; key < 3; key++)
        fails(&evidence, all, key, false, 10 + key);
    txbox_evidence_add_answer(&evidence, 20);
    fails(&evidence, all, 0, false, 30);
    for (int64_t now_us = 40; now_us < 400; now_us += 10)
        assert_int_equal(fails(&evidence, all, 0, false, now_us), TXBOX_BLAME_OUTAGE);
}

static void a_lone_failing_message_ends_at_the_age_limit(void **state)
{
    (void)state;
    txbox_evidence evidence = {0};
    txbox_failure_history all[2] = {0};
    assert_int_equal(fails(&evidence, all, 0, false, 1000), TXBOX_BLAME_OUTAGE);
    assert_int_equal(fails(&evidence, all, 0, false, 5999), TXBOX_BLAME_OUTAGE);
    assert_int_equal(fails(&evidence, all, 0, false, 6000), TXBOX_BLAME_TOO_OLD);
    assert_int_equal(fails(&evidence, all, 1, false, 6001), TXBOX_BLAME_OUTAGE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_breaker_opens_waits_probes_and_closes),
        cmocka_unit_test(rates_count_only_from_the_minimum_of_calls),
        cmocka_unit_test(two_bad_keys_and_any_refusals_never_open_it),
        cmocka_unit_test(fresh_keys_probe_first_and_bad_ones_cannot_undo_their_success),
        cmocka_unit_test(with_no_fresh_key_the_suspects_take_turns),
        cmocka_unit_test(successes_at_rest_need_not_be_recorded),
        cmocka_unit_test(probes_are_bounded_and_any_history_heals),
        cmocka_unit_test(an_outage_of_any_length_blames_nobody),
        cmocka_unit_test(a_message_that_fails_while_others_succeed_is_blamed),
        cmocka_unit_test(a_second_outage_costs_a_survivor_of_the_first_one_attempt_at_most),
        cmocka_unit_test(a_lone_failing_message_ends_at_the_age_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
