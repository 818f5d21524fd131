/* Announcements between a sink and a source. */
#include "core/broker/rabbitmq/bulletin.h"
#include "core/broker/rabbitmq/wire.h"
#include "tests/rabbitmq/harness.h"

static size_t count_sound(txbox_bytes body)
{
    size_t count = 0;
    txbox_reader rest = {body};
    for (txbox_announcement next = {0}; txbox_bulletin_next(&rest, &next);)
        count++;
    return count;
}

static void a_bulletin_is_bounded_and_is_read_as_far_as_it_is_sound(fixture *f)
{
    (void)f;
    txbox_bulletin bulletin = {0};
    txbox_announcement sound = {1, 1000, txbox_bytes_of("orders"), 3, 20, 10, 5, 900};
    size_t count = 1;
    while (txbox_bulletin_add(&bulletin, &sound))
        count++;
    txbox_bytes body = txbox_buffer_bytes(&bulletin.body);
    assert_true(count > 900 && body.size <= TXBOX_BULLETIN_SIZE_MAX);
    assert_int_equal(count_sound(body), count);
    assert_int_equal(count_sound((txbox_bytes){body.data, body.size - 1}), count - 1);

    bulletin.body.data[body.size - 4 * 8] = (char)0x80; /* the last confirmed number */
    assert_int_equal(count_sound(body), count - 1);
    bulletin.body.data[0]++; /* a later format */
    assert_int_equal(count_sound(body), 0);
    txbox_buffer_free(&bulletin.body);
}

static void a_source_hears_only_of_its_topics_however_many_there_are(fixture *f)
{
    const txbox_settings *settings = settings_for(f, NULL);
    reader *r =
        open_as_holder(settings, broker_new_consumer(f->broker), "first", &(txbox_error){0});
    assert_non_null(r);
    txbox_sink *sink = open_sink(settings);
    txbox_numbering *numbering = number_streams(sink);
    for (int32_t stream = 1; stream <= TXBOX_SLOTS; stream++) {
        for (int topic = 0; topic < 40; topic++)
            txbox_numbering_resume(numbering, txbox_bytes_of(textf("other%d", topic)), stream, 2,
                                   1);
    }
    txbox_numbering_resume(numbering, txbox_bytes_of("last"), 7, 30, 25);
    close_reader(r);
    r->subscription.topics = LIST("last");
    must(txbox_source_open(&r->source, settings, &r->subscription, &err));

    txbox_announcement heard;
    wait_until(hears(r, sink, &heard));
    assert_string_equal(heard.topic.data, "last");
    assert_int_equal(heard.stream, 7);
    assert_int_equal(heard.confirmed, 30);
    assert_int_equal(heard.run, 25);
    assert_null(try_receive(r, 0).message);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plain_test(a_bulletin_is_bounded_and_is_read_as_far_as_it_is_sound),
        test_with(a_source_hears_only_of_its_topics_however_many_there_are, RABBITMQ),
    };
    return run_fixture_tests(tests);
}
