/* A route's numbering, against a broker that answers in any order and a relay that crashes. */
#include "core/broker/numbering.h"
#include "tests/resilience/dice.h"

enum { ROUNDS = 200, STEPS = 1000, PENDING_MAX = 40, STREAM = 3 };

static const int64_t ORIGIN = 1LL << 40, NOW_US = 1800000000000000;
static const txbox_bytes TOPIC = {"orders", 6};

typedef struct {
    txbox_serial serial;
    txbox_stamp stamp;
    enum { PENDING, STORED, FAILED } fate;
} sending;

static sending send_next(txbox_numbering *numbering)
{
    char text[TXBOX_STAMP_SIZE];
    txbox_bytes header;
    sending sent = {txbox_numbering_next(numbering, TOPIC, STREAM, text, &header)};
    assert_true(strlen(TXBOX_STAMP_HEADER) + header.size < 64);
    sent.stamp = txbox_stamp_parse(header, txbox_stamp_check(TOPIC, STREAM));
    assert_int_equal(sent.stamp.origin, ORIGIN);
    assert_int_equal(sent.stamp.number, sent.serial.number);
    return sent;
}

static txbox_numbering *begin_term(int64_t now_us, int64_t saved)
{
    txbox_numbering *numbering = txbox_numbering_new(ORIGIN);
    txbox_numbering_set_time(numbering, now_us);
    if (saved != 0)
        txbox_numbering_resume(numbering, TOPIC, STREAM, saved, saved);
    return numbering;
}

/* What a consumer will insist on: this number, and all before it in its run. */
static void assert_stored_through(const sending *log, size_t count, int64_t confirmed)
{
    if (confirmed == 0)
        return;
    size_t at = count;
    while (at > 0 && log[at - 1].stamp.number != confirmed)
        at--;
    assert_true(at > 0);
    for (int64_t number = confirmed, run = log[at - 1].stamp.run; number >= run; number--) {
        assert_int_equal(log[--at].stamp.number, number);
        assert_int_equal(log[at].fate, STORED);
    }
}

static void simulate(dice *d)
{
    sending log[STEPS];
    size_t count = 0, pending[PENDING_MAX], pending_count = 0;
    int64_t now_us = NOW_US, saved = 0;
    double failures = chance(d) * 0.1;
    txbox_numbering *numbering = begin_term(now_us, saved);
    for (int step = 0; step < STEPS; step++, now_us += roll(d, 2, 1000)) {
        double luck = chance(d);
        txbox_stream_progress progress;
        if (luck < 0.01) {
            /* A crash, or a restore from before the stream began. */
            saved = chance(d) < 0.2 ? 0 : saved;
            now_us += 2000000;
            txbox_numbering_free(numbering);
            numbering = begin_term(now_us, saved);
            pending_count = 0;
        } else if (luck < 0.1 && txbox_numbering_take_progress(numbering, &progress)) {
            assert_true(progress.confirmed > saved);
            saved = progress.confirmed;
            assert_stored_through(log, count, saved);
        } else if (luck < 0.55 && pending_count < PENDING_MAX) {
            log[count] = send_next(numbering);
            assert_true(count == 0 || log[count].stamp.number > log[count - 1].stamp.number);
            assert_true(log[count].stamp.confirmed >= saved);
            assert_stored_through(log, count, log[count].stamp.confirmed);
            assert_stored_through(log, count, log[count].stamp.previous);
            pending[pending_count++] = count++;
        } else if (pending_count > 0) {
            size_t *chosen = &pending[roll(d, 0, (int64_t)pending_count - 1)];
            sending *answered = &log[*chosen];
            *chosen = pending[--pending_count];
            answered->fate = chance(d) < failures ? FAILED : STORED;
            txbox_numbering_settle(numbering, answered->serial, answered->fate == STORED, step + 1);
        }
    }
    txbox_numbering_free(numbering);
}

static void numbers_only_rise_and_only_what_was_stored_is_promised(fixture *f)
{
    (void)f;
    for (int round = 0; round < ROUNDS; round++) {
        dice d = dice_for_round(round);
        simulate(&d);
    }
}

static void a_confirm_that_comes_early_counts_once_those_before_it_come(fixture *f)
{
    (void)f;
    txbox_numbering *numbering = begin_term(NOW_US, 0);
    sending first = send_next(numbering), second = send_next(numbering);
    txbox_stream_progress progress;
    txbox_numbering_settle(numbering, second.serial, true, 7);
    assert_false(txbox_numbering_take_progress(numbering, &progress));
    txbox_numbering_settle(numbering, first.serial, true, 8);
    assert_true(txbox_numbering_take_progress(numbering, &progress));
    assert_int_equal(progress.confirmed, second.stamp.number);
    assert_int_equal(progress.least_seq, 7);
    txbox_numbering_free(numbering);
}

static void a_message_that_never_left_leaves_those_on_their_way_counted(fixture *f)
{
    (void)f;
    txbox_numbering *numbering = begin_term(NOW_US, 0);
    sending first = send_next(numbering);
    txbox_numbering_take_back(send_next(numbering).serial);
    txbox_numbering_settle(numbering, first.serial, true, 7);
    txbox_stamp next = send_next(numbering).stamp;
    assert_int_equal(next.confirmed, first.stamp.number);
    assert_int_equal(next.number, first.stamp.number + 1);
    txbox_numbering_free(numbering);
}

static void the_row_of_a_message_stored_after_its_run_ended_must_be_kept(fixture *f)
{
    (void)f;
    txbox_numbering *numbering = begin_term(NOW_US, 0);
    sending refused = send_next(numbering), stored = send_next(numbering);
    txbox_numbering_settle(numbering, refused.serial, false, 6);
    txbox_numbering_settle(numbering, stored.serial, true, 7);
    txbox_numbering_settle(numbering, send_next(numbering).serial, true, 8);
    txbox_stream_progress progress;
    assert_true(txbox_numbering_take_progress(numbering, &progress));
    assert_int_equal(progress.least_seq, 7);
    txbox_numbering_free(numbering);
}

static void numbers_rise_past_a_crash_though_the_clock_went_back(fixture *f)
{
    (void)f;
    int64_t saved = NOW_US, unsaved = 500000;
    txbox_numbering *numbering = begin_term(NOW_US - 3600000000, saved);
    txbox_stamp stamp = send_next(numbering).stamp;
    assert_true(stamp.number > saved + unsaved);
    assert_int_equal(stamp.previous, saved);
    txbox_numbering_free(numbering);
}

static void the_header_stays_under_64_bytes_in_a_long_run_after_a_long_pause(fixture *f)
{
    (void)f;
    enum { IN_FLIGHT = 2000, MESSAGES = 60000 };
    txbox_numbering *numbering = begin_term(NOW_US, NOW_US / 2);
    txbox_numbering_resume_partitions(numbering, TOPIC, 40000, 20000);
    txbox_serial *serials = test_memory(MESSAGES * sizeof *serials);
    for (int i = 0; i < MESSAGES + IN_FLIGHT; i++) {
        if (i < MESSAGES)
            serials[i] = send_next(numbering).serial;
        if (i >= IN_FLIGHT)
            txbox_numbering_settle(numbering, serials[i - IN_FLIGHT], true, i);
    }
    assert_int_equal(send_next(numbering).stamp.confirmed, serials[MESSAGES - 1].number);
    txbox_numbering_free(numbering);
}

static void only_a_larger_count_is_stamped_and_every_change_must_be_saved(fixture *f)
{
    (void)f;
    const int32_t counts[] = {2, 6, 8, 3, 4}, grown_from[] = {0, 2, 6, 0, 3};
    txbox_numbering *numbering = begin_term(NOW_US, 0);
    for (size_t i = 0; i < 5; i++) {
        txbox_numbering_set_partitions(numbering, TOPIC, counts[i]);
        assert_int_equal(txbox_numbering_must_be_saved(numbering), i > 0);
        txbox_stamp stamp = send_next(numbering).stamp;
        assert_int_equal(stamp.old_partitions, grown_from[i]);
        assert_int_equal(stamp.partitions, grown_from[i] != 0 ? counts[i] : 0);
    }
    size_t taken = 0;
    for (txbox_partition_count change; txbox_numbering_take_partitions(numbering, &change);)
        assert_true(taken < 5 && change.count == counts[taken++]);
    assert_int_equal(taken, 5);
    assert_false(txbox_numbering_must_be_saved(numbering));
    txbox_numbering_free(numbering);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plain_test(numbers_only_rise_and_only_what_was_stored_is_promised),
        plain_test(a_confirm_that_comes_early_counts_once_those_before_it_come),
        plain_test(a_message_that_never_left_leaves_those_on_their_way_counted),
        plain_test(the_row_of_a_message_stored_after_its_run_ended_must_be_kept),
        plain_test(numbers_rise_past_a_crash_though_the_clock_went_back),
        plain_test(the_header_stays_under_64_bytes_in_a_long_run_after_a_long_pause),
        plain_test(only_a_larger_count_is_stamped_and_every_change_must_be_saved),
    };
    return run_fixture_tests(tests);
}
