/* The two ledgers of tags, each against a plain model, under seeded random events. */
#include "core/broker/rabbitmq/acks.h"
#include "core/broker/rabbitmq/confirms.h"
#include "core/broker/rabbitmq/reader.h"
#include "tests/resilience/dice.h"

enum { TAGS = 600, ROUNDS = 20 };

typedef struct {
    bool is_done[TAGS + 1], is_acked[TAGS + 1];
    int64_t delivered, acked;
} channel;

/* Does with the queued frames what RabbitMQ would. */
static void take_acks(channel *c, txbox_link *link)
{
    for (txbox_reader frames = {txbox_buffer_bytes(&link->out)}; frames.rest.size > 0;) {
        txbox_read_bytes(&frames, 7);
        assert_int_equal(txbox_read_number(&frames, 4), AMQP_BASIC_ACK_METHOD);
        uint64_t tag = txbox_read_number(&frames, 8);
        bool multiple = txbox_read_number(&frames, 1);
        txbox_read_bytes(&frames, 1);
        assert_in_range(tag, 1, c->delivered);
        assert_false(c->is_acked[tag]);
        for (uint64_t i = multiple ? 1 : tag; i <= tag; i++) {
            assert_true(c->is_done[i]);
            c->acked += !c->is_acked[i];
            c->is_acked[i] = true;
        }
    }
    txbox_buffer_free(&link->out);
}

static void only_what_is_done_is_acked_and_never_twice(fixture *f)
{
    (void)f;
    txbox_link *link = test_memory(sizeof *link);
    for (int round = 0; round < ROUNDS; round++) {
        dice d = dice_for_round(round);
        channel c = {0};
        txbox_acks acks = {0};
        while (c.acked < TAGS) {
            if (c.delivered < TAGS && c.delivered - c.acked < 100 && chance(&d) < 0.3)
                txbox_acks_expect(&acks, ++c.delivered);
            int64_t tag = roll(&d, 0, c.delivered + 1);
            txbox_acks_mark(&acks, tag);
            if (tag <= c.delivered)
                c.is_done[tag] = true;
            if (chance(&d) > 0.05)
                continue;
            bool stragglers = chance(&d) < 0.2, is_at_front = true;
            txbox_acks_send(&acks, link, 1, stragglers);
            take_acks(&c, link);
            for (int64_t i = 1; i <= c.delivered; i++) {
                is_at_front &= c.is_done[i];
                assert_true(c.is_acked[i] || !(is_at_front || (stragglers && c.is_done[i])));
            }
        }
        assert_int_equal(acks.count + acks.done, 0);
        free(acks.items);
    }
}

typedef struct {
    txbox_message message;
    int number;
    bool is_unroutable, is_answered, is_reported;
    txbox_report expected;
} sending;

static void answer(txbox_confirms *confirms, sending *sent, int count, dice *d)
{
    int64_t tag = roll(d, 1, count);
    bool multiple = chance(d) < 0.1;
    txbox_report verdict = {.verdict = chance(d) < 0.8 ? TXBOX_SENT_STORED : TXBOX_SENT_UNKNOWN};
    txbox_confirms_answer(confirms, tag, multiple, verdict);
    for (int64_t i = multiple ? 0 : tag - 1; i < tag; i++) {
        if (!sent[i].is_answered)
            sent[i].expected.verdict = sent[i].is_unroutable ? TXBOX_SENT_BLOCKED : verdict.verdict;
        sent[i].is_answered = true;
    }
}

static void each_message_gets_its_own_verdict_once(fixture *f)
{
    (void)f;
    txbox_confirms *confirms = test_memory(sizeof *confirms);
    for (int round = 0; round < 2 * TXBOX_CONFIRMS_MAX / TAGS; round++) {
        dice d = dice_for_round(round);
        sending *sent = test_memory(TAGS * sizeof *sent);
        for (int count = 0, reported = 0; reported < TAGS;) {
            if (count == 0 || (count < TAGS && chance(&d) < 0.5)) {
                sending *s = &sent[count];
                *s = (sending){.number = count++, .is_unroutable = chance(&d) < 0.1};
                s->message.id = txbox_bytes_of("the same for all");
                s->message.payload = (txbox_bytes){(const char *)&s->number, sizeof s->number};
                txbox_confirms_add(confirms, (txbox_unconfirmed){&s->message, s});
                assert_true(!s->is_unroutable || txbox_confirms_return(confirms, &s->message));
            } else {
                answer(confirms, sent, count, &d);
            }
            txbox_report report;
            if (txbox_confirms_take(confirms, &report, 1) == 0)
                continue;
            sending *s = report.token;
            assert_true(s->is_answered && !s->is_reported);
            assert_int_equal(report.verdict, s->expected.verdict);
            s->is_reported = true;
            reported++;
        }
        assert_null(txbox_confirms_oldest(confirms));
        txbox_confirms_restart(confirms, (txbox_report){.verdict = TXBOX_SENT_UNKNOWN});
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plain_test(only_what_is_done_is_acked_and_never_twice),
        plain_test(each_message_gets_its_own_verdict_once),
    };
    return run_fixture_tests(tests);
}
