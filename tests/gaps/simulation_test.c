/* A relay, a broker and a consumer on one stream, each step chosen by seeded chance. The numbering,
 * the stamps and the consumer's decisions are the real ones. */
#include "consumer/dispatch/streams.h"
#include "core/base/memory.h"
#include "core/broker/numbering.h"
#include "tests/resilience/dice.h"

enum { ROUNDS = 100, STEPS = 2000, ORIGIN = 7, PREFETCH = 40 };

static const txbox_bytes topic = {"orders", 6};

typedef struct {
    txbox_serial serial;
    char text[TXBOX_STAMP_SIZE];
    txbox_stamp stamp;
    bool is_pending; /* at the relay */
    bool is_queued;
    bool is_delivered, is_running, is_unacked; /* at the present consumer */
    bool was_applied, was_dropped;
    txbox_delivery_ticket ticket;
} message;

typedef struct {
    dice dice;
    bool compacts, loses;
    message *sent;
    int count;

    txbox_numbering *numbering;
    int64_t now_us, saved_confirmed;

    txbox_streams streams;
    txbox_ranges saved_done;
    bool has_gap;
    int passed, crashes;
} world;

static void start_relay(world *w)
{
    for (int i = 0; i < w->count; i++)
        w->sent[i].is_pending = false;
    txbox_numbering_free(w->numbering);
    w->numbering = txbox_numbering_new(ORIGIN);
    txbox_numbering_set_time(w->numbering, w->now_us += 5000000);
    txbox_numbering_resume(w->numbering, topic, 0, w->saved_confirmed, w->saved_confirmed);
}

static void send_one(world *w)
{
    message *m = &w->sent[w->count++];
    txbox_bytes header;
    m->serial = txbox_numbering_next(w->numbering, topic, 0, m->text, &header);
    m->stamp = txbox_stamp_parse(header, txbox_stamp_check(topic, 0));
    assert_int_equal(m->stamp.number, m->serial.number);
    m->is_pending = true;
    m->is_queued = chance(&w->dice) > 0.01;
}

/* One of the first few that `is_so`, since answers and commits come roughly in order. */
#define PICK(w, is_so) pick(w, offsetof(message, is_so))
static message *pick(world *w, size_t flag)
{
    message *found = NULL;
    for (int i = 0, left = (int)roll(&w->dice, 1, 4); i < w->count && left > 0; i++) {
        if (*((bool *)&w->sent[i] + flag)) {
            found = &w->sent[i];
            left--;
        }
    }
    return found;
}

/* A message that the broker has can still be reported as failed. */
static void answer_one(world *w)
{
    message *m = PICK(w, is_pending);
    if (m == NULL)
        return;
    m->is_pending = false;
    bool is_stored = (m->is_queued || m->was_applied) && chance(&w->dice) > 0.01;
    txbox_numbering_settle(w->numbering, m->serial, is_stored, 1);
}

static void save_relay(world *w)
{
    for (txbox_stream_progress moved; txbox_numbering_take_progress(w->numbering, &moved);)
        w->saved_confirmed = moved.confirmed;
}

static bool is_owed_by(const message *earlier, const txbox_stamp *stamp)
{
    return earlier->stamp.run == stamp->run ? earlier->stamp.number <= stamp->confirmed
                                            : earlier->stamp.number == stamp->previous;
}

static bool misses_any_before(const world *w, const txbox_stamp *stamp)
{
    for (int i = 0; i < w->count; i++) {
        const message *m = &w->sent[i];
        if (is_owed_by(m, stamp) && !m->is_queued && !m->was_applied)
            return true;
    }
    return false;
}

static void run(world *w, txbox_delivery *delivery, const txbox_delivery_ticket *ticket)
{
    message *m = &w->sent[delivery->receipt.position];
    if (!w->compacts && misses_any_before(w, &m->stamp))
        fail_test("number %lld passed one that is lost", (long long)m->stamp.number);
    m->is_running = true;
    m->ticket = *ticket;
    w->passed++;
    free(delivery->message);
}

static void deliver_one(world *w)
{
    int held = 0, next = 0;
    for (; next < w->count && (!w->sent[next].is_queued || w->sent[next].is_delivered); next++)
        held += w->sent[next].is_queued;
    if (next == w->count || held >= PREFETCH)
        return;
    w->sent[next].is_delivered = true;
    txbox_delivery delivery = {txbox_message_copy(&(txbox_message){.topic = topic}),
                               {.position = next},
                               .offset = w->compacts ? (int64_t)next + 1 : -1,
                               .stamp = w->sent[next].stamp};
    txbox_delivery_ticket ticket = {0};
    if (txbox_streams_arrive(&w->streams, &delivery, &ticket, 0))
        run(w, &delivery, &ticket);
}

static void commit_one(world *w)
{
    message *m = PICK(w, is_running);
    if (m == NULL)
        return;
    m->is_running = false;
    m->was_applied = m->is_unacked = true;
    txbox_streams_settle(&w->streams, &m->ticket);
}

/* As txbox.save_positions() and txbox.report_stamp() do. */
static void sync_consumer(world *w)
{
    txbox_stream *stream = txbox_streams_find(&w->streams, topic, ORIGIN, 0);
    txbox_progress *progress = &stream->state.progress;
    for (size_t i = 0; i < progress->done.count; i++)
        txbox_ranges_add(&w->saved_done, progress->done.items[i].first,
                         progress->done.items[i].end);
    for (int i = 0; i < w->count; i++) {
        w->sent[i].is_queued &= !w->sent[i].is_unacked || chance(&w->dice) < 0.2;
        w->sent[i].is_unacked &= w->sent[i].is_queued;
    }

    const txbox_stream *channel = txbox_stream_channel(stream);
    if (channel->state.must_ask) {
        const txbox_stamp *stamp = &txbox_stream_next(channel)->delivery.stamp;
        txbox_ranges_add(&w->saved_done, stamp->previous + 1, stamp->run);
        w->has_gap = txbox_ranges_hole(&w->saved_done, 1).first <= stamp->confirmed;
        txbox_buffer text = {0};
        txbox_ranges_print(&w->saved_done, &text);
        txbox_progress_merge(progress, text.data);
        txbox_buffer_free(&text);
        progress->is_checked = true;
    }
    txbox_streams_advance(&w->streams);
    txbox_delivery delivery;
    for (txbox_delivery_ticket ticket; txbox_arrivals_take(&w->streams.ready, &delivery, &ticket);)
        run(w, &delivery, &ticket);
}

/* What is unacked comes again. With `remembers`, another instance has had the queue meanwhile, and
 * this one has finished its own work and keeps what it knew. */
static void hand_over(world *w, bool remembers)
{
    txbox_stream *stream = txbox_streams_find(&w->streams, topic, ORIGIN, 0);
    txbox_stream_state *channel = &txbox_stream_channel(stream)->state;
    if (remembers && channel->held.count + channel->unsettled > 0)
        return;
    if (remembers)
        sync_consumer(w);
    else
        txbox_streams_forget(&w->streams);

    int64_t others_left = remembers ? roll(&w->dice, 1, 10) : 0;
    for (int i = 0; i < w->count; i++) {
        message *m = &w->sent[i];
        m->is_delivered = m->is_running = m->is_unacked = false;
        if (m->is_queued && others_left-- > 0 && !w->loses) {
            txbox_ranges_add(&w->saved_done, m->stamp.previous + 1, m->stamp.run);
            txbox_ranges_add(&w->saved_done, m->stamp.number, m->stamp.number + 1);
            m->was_applied = true;
            m->is_queued = false;
        }
    }
    w->crashes++;
}

static void drop_one(world *w)
{
    message *m = &w->sent[roll(&w->dice, 0, MAX(w->count - 1, 0))];
    if (m->is_queued && !m->is_delivered && !m->is_pending) {
        m->is_queued = false;
        m->was_dropped = true;
    }
}

static void step(world *w)
{
    int64_t lot = roll(&w->dice, 0, 999);
    if (lot < 200)
        send_one(w);
    else if (lot < 420)
        answer_one(w);
    else if (lot < 620)
        deliver_one(w);
    else if (lot < 880)
        commit_one(w);
    else if (lot < 940)
        sync_consumer(w);
    else if (lot < 950)
        save_relay(w);
    else if (lot < 952)
        start_relay(w);
    else if (lot < 970)
        hand_over(w, lot > 955 && !w->compacts);
    else if (w->compacts || w->loses)
        drop_one(w);
}

static world simulate(int round, bool compacts, bool loses)
{
    world w = {dice_for_round(round), compacts, loses, calloc(STEPS, sizeof(message))};
    w.streams.has_offsets = compacts;
    start_relay(&w);
    for (int i = 0; i < STEPS && !w.has_gap; i++)
        step(&w);

    const txbox_arrival *held = txbox_stream_next(txbox_streams_find(&w.streams, topic, ORIGIN, 0));
    bool is_any_lost = false;
    for (int i = 0; i < w.count && w.has_gap; i++)
        is_any_lost |=
            w.sent[i].was_dropped && w.sent[i].stamp.number <= held->delivery.stamp.confirmed;
    if (w.has_gap && !(loses && is_any_lost))
        fail_test("round %d has a false gap", round);

    txbox_streams_free(&w.streams);
    txbox_ranges_free(&w.saved_done);
    txbox_numbering_free(w.numbering);
    free(w.sent);
    return w;
}

static void expect_no_gap(bool compacts)
{
    for (int round = 0; round < ROUNDS; round++) {
        world w = simulate(round, compacts, false);
        assert_true(w.passed > 100 && w.crashes > 0);
    }
}

static void refusals_crashes_and_handovers_make_no_gap(fixture *f)
{
    (void)f;
    expect_no_gap(false);
}

static void compaction_makes_no_gap(fixture *f)
{
    (void)f;
    expect_no_gap(true);
}

static void no_message_passes_a_lost_one_that_its_stamp_covers(fixture *f)
{
    (void)f;
    int gaps = 0;
    for (int round = 0; round < ROUNDS; round++)
        gaps += simulate(round, false, true).has_gap;
    assert_true(gaps > ROUNDS / 2);
}

static void ranges_hold_what_a_table_of_flags_does(fixture *f)
{
    (void)f;
    for (int round = 0; round < ROUNDS; round++) {
        dice d = dice_for_round(round);
        bool flags[200] = {0};
        txbox_ranges set = {0}, copy = {0};
        for (int i = 0; i < 30; i++) {
            int64_t first = roll(&d, 1, 180), end = first + roll(&d, 0, 9);
            txbox_ranges_add(&set, first, end);
            memset(flags + first, true, (size_t)(end - first));
        }
        txbox_buffer text = {0};
        txbox_ranges_print(&set, &text);
        txbox_ranges_add_text(&copy, text.data);
        for (int64_t from = 1; from < 200; from++) {
            const bool *hole = memchr(flags + from, false, (size_t)(200 - from));
            assert_int_equal(txbox_ranges_hole(&copy, from).first, hole - flags);
        }
        txbox_buffer_free(&text);
        txbox_ranges_free(&copy);
        txbox_ranges_free(&set);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plain_test(refusals_crashes_and_handovers_make_no_gap),
        plain_test(compaction_makes_no_gap),
        plain_test(no_message_passes_a_lost_one_that_its_stamp_covers),
        plain_test(ranges_hold_what_a_table_of_flags_does),
    };
    return run_fixture_tests(tests);
}
