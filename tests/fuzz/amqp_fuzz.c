/* The input as bytes from RabbitMQ, and as a message that must survive being sent and received. */
#include "core/broker/rabbitmq/assembly.h"
#include "core/broker/rabbitmq/bulletin.h"
#include "core/broker/rabbitmq/publisher.h"
#include "tests/fuzz/fuzz.h"

/* No socket code is linked. A link's only use of it here is its answer to a close. */
txbox_code txbox_socket_write(txbox_socket *self, txbox_bytes data, size_t *count, txbox_error *err)
{
    (void)self, (void)err;
    *count = data.size;
    return TXBOX_OK;
}

void txbox_socket_close(txbox_socket *self)
{
    (void)self;
}

static txbox_link *new_link(void)
{
    txbox_link *link = txbox_alloc(1, sizeof *link);
    link->payload_max = 512;
    init_amqp_pool(&link->pool, 4096);
    return link;
}

/* Feeds the stream `piece` bytes at a time, and returns its last message, or NULL. */
static txbox_message *receive(txbox_bytes stream, size_t piece)
{
    txbox_link *link = new_link();
    txbox_assembly assembly = {0};
    txbox_message *last = NULL;
    bool is_gathering = false;
    txbox_frame frame;
    while (txbox_link_next(link, &frame, &(txbox_error){0}) == TXBOX_OK) {
        if (frame.type == 0 && link->in.size == stream.size)
            break;
        if (frame.type == 0) {
            txbox_buffer_add(&link->in, stream.data + link->in.size,
                             MIN(piece, stream.size - link->in.size));
        } else if (txbox_frame_refusal(&frame) != 0) {
            txbox_frame_error(&frame, &(txbox_error){0});
        } else if (frame.method.id == AMQP_BASIC_PUBLISH_METHOD) {
            const amqp_basic_publish_t *method = frame.method.decoded;
            txbox_assembly_begin(&assembly, method->routing_key);
            is_gathering = true;
        } else if (is_gathering &&
                   (frame.type == AMQP_FRAME_HEADER || frame.type == AMQP_FRAME_BODY)) {
            txbox_message *msg = txbox_assembly_add(&assembly, &frame);
            is_gathering = msg == NULL;
            free(last);
            last = msg;
        }
    }
    txbox_assembly_free(&assembly);
    txbox_link_free(link);
    return last;
}

static void the_size_of_the_pieces_does_not_matter(txbox_bytes stream)
{
    txbox_message *whole = receive(stream, SIZE_MAX), *trickled = receive(stream, 3);
    assert((whole == NULL) == (trickled == NULL));
    if (whole != NULL)
        assert_same_message(whole, trickled);
    free(whole);
    free(trickled);
}

static void a_message_arrives_as_it_was_sent(txbox_message *sent)
{
    static txbox_publisher publisher = {.channel = 1, .exchange = "txbox"};
    txbox_link *link = new_link();
    sent->published_at_us = INT64_C(1800000000123000);
    if (txbox_publisher_add(&publisher, link, sent, (txbox_bytes){0}, &(txbox_error){0}) == NULL) {
        txbox_message *received = receive(txbox_buffer_bytes(&link->out), 100);
        assert(received != NULL);
        assert_same_message(sent, received);
        free(received);
    } else {
        assert(txbox_link_unsent(link) == 0);
    }
    txbox_link_free(link);
    free(sent);
}

static void a_bulletin_gives_only_sound_announcements(txbox_bytes body)
{
    txbox_reader reader = {body};
    for (txbox_announcement next = {0}; txbox_bulletin_next(&reader, &next);) {
        assert(next.topic.data > body.data &&
               next.topic.data + next.topic.size <= reader.rest.data);
        assert(next.previous < next.run && next.run <= next.confirmed);
    }
}

void fuzz(txbox_bytes input, char *text)
{
    (void)text;
    the_size_of_the_pieces_does_not_matter(input);
    a_bulletin_gives_only_sound_announcements(input);
    a_message_arrives_as_it_was_sent(message_of_lines(input));
}
