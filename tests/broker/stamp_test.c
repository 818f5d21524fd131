/* The header txbox-stream, as text. */
#include "core/broker/stamp.h"
#include "tests/resilience/dice.h"

enum { ROUNDS = 5000 };

/* Small numbers are as likely as large ones. */
static int64_t any_up_to(dice *d, int64_t highest)
{
    return roll(d, 0, highest >> roll(d, 0, 40));
}

static txbox_stamp any_stamp(dice *d)
{
    txbox_stamp stamp = {.origin = 1 + any_up_to(d, 1LL << 40), .run = 1 + any_up_to(d, 1LL << 51)};
    stamp.previous = any_up_to(d, stamp.run - 1);
    stamp.number = stamp.run + any_up_to(d, 1LL << 36);
    stamp.confirmed = stamp.number - 1 - any_up_to(d, 32768);
    if (stamp.confirmed < stamp.run)
        stamp.confirmed = stamp.previous;
    if (chance(d) < 0.5) {
        stamp.old_partitions = (int32_t)roll(d, 1, 20000);
        stamp.partitions = stamp.old_partitions + (int32_t)roll(d, 1, 20000);
    }
    return stamp;
}

static txbox_stamp parse(const char *text, uint32_t check)
{
    return txbox_stamp_parse(txbox_bytes_of(text), check);
}

static void a_stamp_reads_back_as_it_was_printed(fixture *f)
{
    (void)f;
    for (int round = 0; round < ROUNDS; round++) {
        dice d = dice_for_round(round);
        txbox_stamp stamp = any_stamp(&d);
        uint32_t check = txbox_stamp_check(txbox_bytes_of("orders"), round);
        char text[TXBOX_STAMP_SIZE];
        txbox_stamp read = txbox_stamp_parse(txbox_stamp_print(&stamp, check, text), check);
        assert_memory_equal(&read, &stamp, sizeof stamp);
    }
}

static void the_example_in_the_manual_means_what_it_says(fixture *f)
{
    (void)f;
    txbox_stamp expected = {.origin = 36,
                            .number = 1306,
                            .run = 1296,
                            .previous = 1291,
                            .confirmed = 1303,
                            .partitions = 6,
                            .old_partitions = 2};
    txbox_stamp read = parse("10.z.100.5.a.2.6.2", 35);
    assert_memory_equal(&read, &expected, sizeof read);
}

static void a_stamp_copied_to_another_topic_or_partition_counts_as_none(fixture *f)
{
    (void)f;
    dice d = dice_for_round(0);
    txbox_bytes orders = txbox_bytes_of("orders");
    for (int partition = 0; partition < 200; partition++) {
        txbox_stamp stamp = any_stamp(&d);
        char text[TXBOX_STAMP_SIZE];
        txbox_bytes header = txbox_stamp_print(&stamp, txbox_stamp_check(orders, partition), text);
        const uint32_t elsewhere[] = {
            txbox_stamp_check(orders, partition + 1),
            txbox_stamp_check(txbox_bytes_of("orders.retry"), partition),
        };
        for (size_t i = 0; i < 2; i++)
            assert_int_equal(txbox_stamp_parse(header, elsewhere[i]).origin, 0);
    }
}

static void a_malformed_stamp_counts_as_none(fixture *f)
{
    (void)f;
    assert_int_equal(parse("1.z.100.5.a.2", 35).origin, 1);
    const char *const *cases =
        LIST("", ".", "1.z.100.5.a", "1.z.100.5.a.2.", "1.z.100..a.2", "1.z.100.5.A.2",
             "1.z.100.5.-a.2", " 1.z.100.5.a.2", "0.z.100.5.a.2", "1.z.0.0.a.2", "1.z.100.100.a.2",
             "1.z.100.5.a.b", "1.z.100.5.a.2.6", "1.z.100.5.a.2.2.6", "1.z.100.5.a.2.6.6",
             "1.z.100.5.a.2.6.0", "1.z.100.5.a.2.6.2.1", "1.z.zzzzzzzzzzzzzz.5.a.2");
    for (; *cases != NULL; cases++)
        if (parse(*cases, 35).origin != 0)
            fail_test("\"%s\" was taken for a stamp", *cases);
    assert_int_equal(txbox_stamp_parse((txbox_bytes){0}, 0).origin, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plain_test(a_stamp_reads_back_as_it_was_printed),
        plain_test(the_example_in_the_manual_means_what_it_says),
        plain_test(a_stamp_copied_to_another_topic_or_partition_counts_as_none),
        plain_test(a_malformed_stamp_counts_as_none),
    };
    return run_fixture_tests(tests);
}
