#include "core/broker/rabbitmq/announcer.h"

#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/broker/rabbitmq/bulletin.h"
#include "core/broker/rabbitmq/publisher.h"
#include "core/broker/rabbitmq/topology.h"

enum {
    /* While streams are left over from a full bulletin. */
    NEXT_PART_US = 250 * 1000,
    /* RabbitMQ logs each refusal. */
    REFUSED_PAUSE_US = 60 * 1000 * 1000,
};

static void publish(const txbox_announcer *self, txbox_link *link, const char *exchange,
                    txbox_bytes body)
{
    char no_properties[TXBOX_PREAMBLE_SIZE + 2] = {0};
    txbox_put_preamble(no_properties, body.size);
    txbox_link_send(link, self->channel, BASIC_PUBLISH, basic_publish,
                    .exchange = amqp_cstring_bytes(exchange));
    txbox_add_content(link, self->channel, (txbox_bytes){no_properties, sizeof no_properties},
                      body);
}

void txbox_announcer_tend(txbox_announcer *announcer, txbox_link *link, txbox_numbering *numbering,
                          bool declares)
{
    int64_t now_us = txbox_now_us();
    if (now_us < announcer->due_us || link->is_blocked)
        return;
    txbox_queue_name exchange = txbox_topology_streams(announcer->exchange);
    if (!announcer->is_open)
        txbox_link_send(link, announcer->channel, CHANNEL_OPEN, channel_open, {0});
    announcer->is_open = true;
    if (declares)
        txbox_topology_add_exchange(link, announcer->channel, announcer->exchange);
    if (!announcer->was_refused)
        txbox_topology_add_fanout(link, announcer->channel, exchange.text);

    txbox_bulletin bulletin = {0};
    bool has_room = true;
    for (txbox_announcement next; has_room && txbox_numbering_announce(numbering, &next);)
        has_room = txbox_bulletin_add(&bulletin, &next);
    if (bulletin.body.size > 0)
        publish(announcer, link, exchange.text, txbox_buffer_bytes(&bulletin.body));
    txbox_buffer_free(&bulletin.body);
    announcer->due_us = now_us + (has_room ? TXBOX_BULLETIN_EVERY_US : NEXT_PART_US);
}

/* A user who may not declare the exchange may yet write to it, once a consumer has made it. */
void txbox_announcer_take_frame(txbox_announcer *announcer, txbox_link *link,
                                const txbox_frame *frame)
{
    if (txbox_frame_refusal(frame) == 0)
        return;
    txbox_link_send(link, announcer->channel, CHANNEL_CLOSE_OK, channel_close_ok, 0);
    announcer->is_open = false;
    announcer->was_refused = !announcer->was_refused;
    if (announcer->was_refused)
        return;
    announcer->due_us = txbox_now_us() + REFUSED_PAUSE_US;
    txbox_error refusal;
    txbox_frame_error(frame, &refusal);
    if (!announcer->has_warned)
        txbox_log(TXBOX_LOG_WARN, "broker.unannounced", NULL,
                  "another database's consumer will see a loss only at the next message: %s",
                  refusal.text);
    announcer->has_warned = true;
}
