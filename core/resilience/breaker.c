#include "core/resilience/breaker.h"

#include <sys/param.h>

static int64_t window_size(const txbox_breaker *breaker)
{
    return MIN(breaker->calls, TXBOX_BREAKER_WINDOW);
}

static void remember(txbox_breaker *breaker, int64_t key, txbox_seen seen)
{
    int64_t slot = breaker->calls++ % TXBOX_BREAKER_WINDOW;
    breaker->window[slot].seen = seen;
    breaker->window[slot].key = key;
}

static bool is_suspect(const txbox_breaker *breaker, int64_t key)
{
    for (int64_t i = 0; i < window_size(breaker); i++)
        if (breaker->window[i].key == key && breaker->window[i].seen != TXBOX_SEEN_SUCCESS)
            return true;
    return false;
}

static void change_state(txbox_breaker *breaker, txbox_breaker_state state)
{
    if (state == TXBOX_CLOSED)
        *breaker = (txbox_breaker){.epoch = breaker->epoch};
    breaker->state = state;
    breaker->epoch++;
    breaker->probes_out = breaker->probes_passed = 0;
}

static void trip(txbox_breaker *breaker, int64_t now_ms)
{
    change_state(breaker, TXBOX_OPEN);
    breaker->opened_at_ms = now_ms;
}

/* Fresh keys go first, then suspects, and last of all the key whose probe just failed. */
static int64_t may_probe_at_ms(const txbox_breaker *breaker, const txbox_breaker_rules *rules,
                               int64_t key)
{
    int64_t at_ms = breaker->opened_at_ms + rules->open_ms;
    if (!is_suspect(breaker, key))
        return at_ms;
    return at_ms + (key == breaker->last_failed_probe ? rules->open_ms : rules->open_ms / 2);
}

int64_t txbox_breaker_admit(txbox_breaker *breaker, const txbox_breaker_rules *rules, int64_t key,
                            int64_t now_ms)
{
    if (breaker->state == TXBOX_CLOSED)
        return 0;
    if (breaker->state == TXBOX_OPEN && now_ms >= breaker->opened_at_ms + rules->open_ms)
        change_state(breaker, TXBOX_HALF_OPEN);
    int64_t wait_ms = may_probe_at_ms(breaker, rules, key) - now_ms;
    if (wait_ms > 0)
        return wait_ms;
    if (breaker->probes_out + breaker->probes_passed >= rules->probes && breaker->probes_out > 0)
        return rules->open_ms / 4 + 1;
    breaker->probes_out++;
    return 0;
}

bool txbox_breaker_is_at_rest(const txbox_breaker *breaker)
{
    return breaker->successes_in_a_row >= TXBOX_BREAKER_WINDOW;
}

static bool reaches_rate(const txbox_breaker *breaker, const txbox_breaker_rules *rules,
                         txbox_seen seen, double rate)
{
    int64_t size = window_size(breaker), count = 0;
    if (rate <= 0 || size < rules->min_calls)
        return false;
    txbox_few_keys keys = {0};
    for (int64_t i = 0; i < size; i++) {
        if (breaker->window[i].seen == seen) {
            count++;
            txbox_few_keys_add(&keys, breaker->window[i].key);
        }
    }
    return (double)count / (double)size >= rate && txbox_few_keys_are_several(&keys);
}

static bool should_trip(const txbox_breaker *breaker, const txbox_breaker_rules *rules,
                        txbox_seen seen)
{
    if (seen == TXBOX_SEEN_SLOW)
        return reaches_rate(breaker, rules, seen, rules->slow_rate);
    if (rules->consecutive > 0 && breaker->failures_in_a_row >= rules->consecutive &&
        txbox_few_keys_are_several(&breaker->keys_in_a_row))
        return true;
    return reaches_rate(breaker, rules, seen, rules->failure_rate);
}

static void record_call(txbox_breaker *breaker, const txbox_breaker_rules *rules, int64_t key,
                        txbox_seen seen, int64_t now_ms)
{
    remember(breaker, key, seen);
    breaker->successes_in_a_row = seen == TXBOX_SEEN_SUCCESS ? breaker->successes_in_a_row + 1 : 0;
    if (seen == TXBOX_SEEN_FAILURE) {
        breaker->failures_in_a_row++;
        txbox_few_keys_add(&breaker->keys_in_a_row, key);
    } else {
        breaker->failures_in_a_row = 0;
        breaker->keys_in_a_row.count = 0;
    }
    if (seen != TXBOX_SEEN_SUCCESS && should_trip(breaker, rules, seen))
        trip(breaker, now_ms);
}

static void record_probe(txbox_breaker *breaker, const txbox_breaker_rules *rules, int64_t key,
                         txbox_seen seen, int64_t now_ms)
{
    if (seen == TXBOX_SEEN_SUCCESS || (seen == TXBOX_SEEN_SLOW && rules->slow_rate <= 0)) {
        if (++breaker->probes_passed >= rules->probes)
            change_state(breaker, TXBOX_CLOSED);
    } else if (breaker->probes_passed == 0 || !is_suspect(breaker, key)) {
        remember(breaker, key, seen);
        breaker->last_failed_probe = key;
        trip(breaker, now_ms);
    }
}

void txbox_breaker_record(txbox_breaker *breaker, const txbox_breaker_rules *rules, uint64_t epoch,
                          int64_t key, txbox_seen seen, int64_t now_ms)
{
    if (epoch != breaker->epoch)
        return;
    if (breaker->state == TXBOX_HALF_OPEN)
        breaker->probes_out--;
    if (seen == TXBOX_SEEN_NOTHING)
        return;
    if (breaker->state == TXBOX_HALF_OPEN)
        record_probe(breaker, rules, key, seen, now_ms);
    else
        record_call(breaker, rules, key, seen, now_ms);
}
