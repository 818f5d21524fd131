/* Deals faults from a shuffled deck, in rounds. Each round ends when the drill has recovered. */
#include "fault.h"

#include <inttypes.h>

enum { DECK_MAX = 512, OVERLAP_MAX = 4, FAULTS_PER_AUDIT = 25, ROUNDS_MAX = 100000 };

/* No claim expires soon after a consumer has started or lagged, so a soak has calm spells. */
enum { STORM_MS = 150000, CALM_MAX_MS = 60000 };

typedef struct {
    const fault *cards[DECK_MAX];
    int count;
} deck;

typedef struct {
    int64_t ms[ROUNDS_MAX];
    size_t count;
} recoveries;

const fault *fault_at(int index)
{
    static const fault *const tables[] = {process_faults,  step_faults,    database_faults,
                                          broker_faults,   network_faults, operator_faults,
                                          recovery_faults, call_faults};
    for (size_t i = 0; i < sizeof tables / sizeof(const fault *); i++)
        for (const fault *one = tables[i]; one->name != NULL; one++)
            if (index-- == 0)
                return one;
    return NULL;
}

/* Mostly brief, but at times longer than a lease, or than a timeout. */
static int roll_duration_ms(drill *d)
{
    int kind = roll(d, 1, 10);
    return kind <= 6 ? roll(d, 50, 400) : kind <= 9 ? roll(d, 1000, 1800) : roll(d, 3200, 4500);
}

void meanwhile(drill *d)
{
    const fault *inner = *d->inner_faults;
    if (inner == NULL) {
        sleep_ms(roll_duration_ms(d));
        return;
    }
    d->inner_faults++;
    inner->run(d);
    d->faults++;
}

static bool is_recovery_fault(const fault *one)
{
    const fault *other = recovery_faults;
    while (other->name != NULL && other != one)
        other++;
    return other == one;
}

static bool is_among(const fault *one, const char *const *names)
{
    while (*names != NULL && strcmp(*names, one->name) != 0)
        names++;
    return *names != NULL;
}

static int copies_of(const drill *d, const fault *one, const drill_schedule *schedule)
{
    if ((one->needs & d->plan.rig) != one->needs ||
        (schedule->is_lossless && is_recovery_fault(one)))
        return 0;
    if (schedule->among != NULL)
        return one->needs & WITH_CALLS || is_among(one, schedule->among) ? USUAL : 0;
    if (schedule->only != NULL)
        return strcmp(one->name, schedule->only) == 0;
    if (schedule->quick_only)
        return one->weight != SLOW;
    return schedule->singly ? 1 : (int)one->weight;
}

static void shuffle(deck *faults, drill *d, const drill_schedule *schedule)
{
    for (int i = 0; fault_at(i) != NULL; i++) {
        for (int copies = copies_of(d, fault_at(i), schedule); copies > 0; copies--) {
            assert_true(faults->count < DECK_MAX);
            int place = roll(d, 0, faults->count);
            faults->cards[faults->count++] = faults->cards[place];
            faults->cards[place] = fault_at(i);
        }
    }
    assert_true(faults->count > 0);
}

/* Takes up to `wanted` faults of different layers, and lists them outermost first. */
static void deal(deck *faults, int wanted, const fault **round)
{
    const fault *by_layer[LAYERS] = {0};
    for (int i = faults->count - 1; i >= 0 && wanted > 0; i--) {
        const fault *one = faults->cards[i];
        if (by_layer[one->layer] == NULL) {
            by_layer[one->layer] = one;
            faults->cards[i] = faults->cards[--faults->count];
            wanted--;
        }
    }
    for (int layer = 0; layer < LAYERS; layer++)
        if (by_layer[layer] != NULL)
            *round++ = by_layer[layer];
}

static int64_t play_round(drill *d, deck *faults, const drill_schedule *schedule)
{
    const fault *round[OVERLAP_MAX + 1] = {0};
    int fewest = schedule->quick_only ? OVERLAP_MAX - 1 : 1;
    deal(faults, schedule->singly ? 1 : roll(d, fewest, OVERLAP_MAX), round);
    for (int i = 0; round[i] != NULL; i++)
        printf("%s%s", i > 0 ? " + " : "", round[i]->name);
    fflush(stdout);

    int64_t started_ms = now_ms();
    d->inner_faults = round;
    meanwhile(d);
    assert_null(*d->inner_faults);
    int64_t lasted_ms = now_ms() - started_ms, recovery_ms = await_keys(d, 0, BUSY_KEYS);
    printf(": lasted %" PRId64 " ms, recovered in %" PRId64 " ms\n", lasted_ms, recovery_ms);
    return recovery_ms;
}

static void stay_calm(drill *d)
{
    const char *has_expired_claims =
        "SELECT EXISTS (SELECT FROM txbox.claim WHERE claimed_at < now() - interval '1 min')";
    writers_pause(d->writers);
    int64_t until_ms = now_ms() + CALM_MAX_MS;
    while (now_ms() < until_ms && sql_bool(d->f->db, "%s", has_expired_claims))
        sleep_ms(2000);
    writers_resume(d->writers);
}

static int compare_times(const void *a, const void *b)
{
    return (int)(*(const int64_t *)a - *(const int64_t *)b);
}

static void print_recoveries(recoveries *times)
{
    qsort(times->ms, times->count, sizeof *times->ms, compare_times);
    printf("recovery over %zu rounds: median %" PRId64 " ms, 95th percentile %" PRId64
           " ms, longest %" PRId64 " ms\n",
           times->count, times->ms[times->count / 2], times->ms[times->count * 95 / 100],
           times->ms[times->count - 1]);
}

void drill_run(drill *d, drill_schedule schedule)
{
    deck *faults = test_memory(sizeof *faults);
    recoveries *times = test_memory(sizeof *times);
    vitals *health = test_memory(sizeof *health);
    int64_t end_ms = now_ms() + schedule.seconds * 1000LL, calm_ms = now_ms() + STORM_MS;
    int decks = 0, audited = 0;

    for (bool is_over = false; !is_over;) {
        if (faults->count == 0) {
            shuffle(faults, d, &schedule);
            decks++;
        }
        times->ms[times->count++] = play_round(d, faults, &schedule);
        is_over = schedule.seconds > 0 ? now_ms() >= end_ms
                                       : faults->count == 0 && decks >= schedule.times;
        is_over |= times->count == ROUNDS_MAX;
        if (is_over || d->faults >= audited + FAULTS_PER_AUDIT) {
            drill_audit(d);
            audited = d->faults;
            if (schedule.soak)
                vitals_sample(health, d);
        }
        if (schedule.soak && !is_over && now_ms() >= calm_ms) {
            stay_calm(d);
            calm_ms = now_ms() + STORM_MS;
        }
    }
    print_recoveries(times);
    if (schedule.soak)
        vitals_check(health);
    for (int i = 0; i < ACTORS; i++)
        actor_stop(&d->actors[i]);
}
