/* The send window and the watermark, against a broker that answers at random. */
#include "relay/window.h"

#include "relay/watermark.h"
#include "support/test.h"

enum { MESSAGES = 600, KEYS_MAX = 8, SEEDS = 400 };

typedef struct {
    unsigned short random[3];
    txbox_window *window;
    int keys, added;
    bool follows;

    bool is_bad[MESSAGES], is_stored[MESSAGES];
    txbox_entry *flight[MESSAGES];
    int in_flight;
    bool is_doomed[MESSAGES]; /* it follows a message that failed */
    bool is_parked[KEYS_MAX];
} world;

static bool chance(world *w, double share)
{
    return erand48(w->random) < share;
}

static int pick(world *w, int below)
{
    return (int)(nrand48(w->random) % below);
}

static bool can_follow(txbox_entry *entry, void *user)
{
    (void)entry;
    world *w = user;
    return w->follows && chance(w, 0.9);
}

static void add(txbox_window *window, int number, int64_t key_hash)
{
    txbox_message *message = txbox_message_copy(&(txbox_message){.topic = txbox_bytes_of("t")});
    txbox_window_add(window,
                     &(txbox_entry){.message = message, .key_hash = key_hash, .seq = number});
}

static bool share_key(const world *w, int64_t a, int64_t b)
{
    return a % w->keys == b % w->keys;
}

static void send_one(world *w)
{
    txbox_entry *entry = txbox_window_next(w->window, can_follow, w);
    if (entry == NULL)
        return;
    txbox_verdict verdict = chance(w, 0.05) ? TXBOX_SENT_FULL : TXBOX_SENT_PENDING;
    if (w->is_bad[entry->seq] && chance(w, 0.2))
        verdict = TXBOX_SENT_REFUSED;
    if (verdict == TXBOX_SENT_PENDING) {
        w->is_doomed[entry->seq] = false;
        w->flight[w->in_flight++] = entry;
    }
    txbox_window_report(w->window, &(txbox_report){entry, verdict, "bad", "bad"});
}

/* Keys are answered in any order, but each key's messages in the order sent. */
static void answer_one(world *w)
{
    if (w->in_flight == 0)
        return;
    int64_t any = w->flight[pick(w, w->in_flight)]->seq;
    int i = 0;
    while (!share_key(w, w->flight[i]->seq, any))
        i++;
    txbox_entry *entry = w->flight[i];
    int64_t number = entry->seq;

    txbox_verdict verdict = TXBOX_SENT_STORED;
    if (w->is_doomed[number])
        verdict = (txbox_verdict)(TXBOX_SENT_UNKNOWN + pick(w, 4));
    else if (w->is_bad[number])
        verdict = w->in_flight == 1 ? TXBOX_SENT_REFUSED : TXBOX_SENT_SUSPECT;
    else if (chance(w, 0.05))
        verdict = chance(w, 0.5) ? TXBOX_SENT_UNKNOWN : TXBOX_SENT_SUSPECT;

    memmove(&w->flight[i], &w->flight[i + 1], (size_t)(--w->in_flight - i) * sizeof *w->flight);
    if (verdict == TXBOX_SENT_STORED) {
        assert_true(number < w->keys || w->is_stored[number - w->keys]);
        assert_false(w->is_stored[number]);
        w->is_stored[number] = true;
    }
    for (i = 0; verdict != TXBOX_SENT_STORED && i < w->in_flight; i++)
        w->is_doomed[w->flight[i]->seq] |= share_key(w, w->flight[i]->seq, number);
    txbox_window_report(w->window, &(txbox_report){entry, verdict, "bad", "bad"});
}

static void pass_one(world *w)
{
    if (txbox_window_settled(w->window) == 0)
        return;
    const txbox_entry *entry = txbox_window_at(w->window, 0);
    bool *is_parked = &w->is_parked[entry->seq % w->keys];
    assert_int_equal(entry->seq, txbox_window_passed(w->window));
    assert_int_equal(entry->state, *is_parked              ? TXBOX_ENTRY_WAITING
                                   : w->is_bad[entry->seq] ? TXBOX_ENTRY_REFUSED
                                                           : TXBOX_ENTRY_STORED);
    *is_parked = entry->state != TXBOX_ENTRY_STORED;
    txbox_window_pass(w->window, 1);
}

static void add_one(world *w)
{
    if (w->added == MESSAGES)
        return;
    int number = w->added++, key = number % w->keys;
    w->is_bad[number] = chance(w, 0.004);
    txbox_message *message = txbox_message_copy(&(txbox_message){.topic = txbox_bytes_of("t")});
    txbox_window_add(w->window, &(txbox_entry){.message = message,
                                               .key_hash = key + 1,
                                               .seq = number,
                                               .is_held = w->is_parked[key]});
}

static void keys_keep_their_order_and_only_culprits_are_blamed(fixture *f)
{
    (void)f;
    static void (*const steps[])(world *) = {add_one,    add_one,    send_one, send_one,
                                             answer_one, answer_one, send_one, pass_one};
    for (int seed = 0; seed < SEEDS; seed++) {
        world w = {.random = {1, 2, (unsigned short)seed}, .window = txbox_window_new()};
        w.keys = 1 + pick(&w, KEYS_MAX);
        w.follows = chance(&w, 0.7);
        for (int step = 0; txbox_window_passed(w.window) < MESSAGES; step++) {
            if (step > MESSAGES * 200)
                fail_test("stuck with seed %d", seed);
            steps[pick(&w, 8)](&w);
        }
        assert_int_equal(txbox_window_bytes(w.window), 0);
        txbox_window_free(w.window);
    }
}

static bool never(txbox_entry *entry, void *user)
{
    (void)entry, (void)user;
    return false;
}

static void one_culprit_among_thousands_is_found_in_few_round_trips(fixture *f)
{
    (void)f;
    enum { COUNT = TXBOX_WINDOW_ENTRIES, CULPRIT = COUNT * 3 / 4 + 7 };
    txbox_window *window = txbox_window_new();
    txbox_entry **flight = test_memory(COUNT * sizeof *flight);
    for (int number = 0; number < COUNT; number++)
        add(window, number, 0);

    int round_trips = 0;
    for (; txbox_window_settled(window) < COUNT; round_trips++) {
        int count = 0;
        txbox_verdict verdict = TXBOX_SENT_STORED;
        for (txbox_entry *entry; (entry = txbox_window_next(window, never, NULL)) != NULL;) {
            txbox_window_report(window, &(txbox_report){entry, TXBOX_SENT_PENDING});
            flight[count++] = entry;
            verdict = entry->seq == CULPRIT ? TXBOX_SENT_SUSPECT : verdict;
        }
        if (verdict == TXBOX_SENT_SUSPECT && count == 1)
            verdict = TXBOX_SENT_REFUSED;
        for (int i = 0; i < count; i++)
            txbox_window_report(window, &(txbox_report){flight[i], verdict});
    }
    assert_int_equal(txbox_window_at(window, CULPRIT)->state, TXBOX_ENTRY_REFUSED);
    assert_in_range(round_trips, 1, 150);
    txbox_window_free(window);
}

static void assert_at(const txbox_watermark *watermark, const char *prev, const char *cur,
                      int64_t last)
{
    assert_string_equal(watermark->reached.prev, prev);
    assert_string_equal(watermark->reached.cur, cur);
    assert_int_equal(watermark->reached.last, last);
}

static void the_position_never_passes_an_entry_that_is_in_the_window(fixture *f)
{
    (void)f;
    txbox_watermark watermark = {0};
    txbox_watermark_add(&watermark, 2, (txbox_position){"a", "b", 20}, false);
    txbox_watermark_add(&watermark, 2, (txbox_position){"a", "b", 30}, false);
    txbox_watermark_add(&watermark, 2, (txbox_position){"a", "b", 40}, true);
    txbox_watermark_add(&watermark, 5, (txbox_position){"b", "c", 9}, true);

    txbox_watermark_advance(&watermark, 0, 0);
    assert_false(watermark.has_moved);
    txbox_watermark_advance(&watermark, 1, 11);
    assert_at(&watermark, "a", "b", 11);
    txbox_watermark_advance(&watermark, 2, 15);
    assert_at(&watermark, "b", "b", 0);
    txbox_watermark_advance(&watermark, 4, 7);
    assert_at(&watermark, "b", "c", 7);
    txbox_watermark_advance(&watermark, 5, 9);
    assert_at(&watermark, "c", "c", 0);
    txbox_watermark_free(&watermark);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plain_test(keys_keep_their_order_and_only_culprits_are_blamed),
        plain_test(one_culprit_among_thousands_is_found_in_few_round_trips),
        plain_test(the_position_never_passes_an_entry_that_is_in_the_window),
    };
    return run_fixture_tests(tests);
}
