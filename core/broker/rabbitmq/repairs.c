#include "core/broker/rabbitmq/repairs.h"

#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/base/memory.h"

enum {
    ROUND_EVERY_US = 2 * 1000 * 1000,
    /* With Khepri, even a binding that exists costs an entry in the cluster's log. */
    BINDING_EVERY_US = 20 * 1000,
};

static void rest(txbox_repairs *repairs)
{
    const txbox_topology *topology = &repairs->topology;
    int64_t bindings = (int64_t)(topology->subscription->topic_count + topology->shards);
    repairs->due_us = txbox_now_us() + MAX(ROUND_EVERY_US, bindings * BINDING_EVERY_US);
    repairs->is_asking = false;
}

txbox_repairs txbox_repairs_of(txbox_topology topology, txbox_hold hold)
{
    txbox_repairs repairs = {topology, hold};
    rest(&repairs);
    return repairs;
}

void txbox_repairs_tend(txbox_repairs *repairs, int64_t now_us)
{
    const txbox_topology *topology = &repairs->topology;
    if (repairs->is_asking || now_us < repairs->due_us)
        return;
    if (!repairs->is_open)
        txbox_link_send(topology->link, topology->channel, CHANNEL_OPEN, channel_open, {0});
    repairs->is_open = repairs->is_asking = true;
    txbox_hold_add_check(repairs->hold, topology);
    if (!repairs->only_checks_hold)
        txbox_topology_add_routing(topology);
    txbox_topology_ask(topology->link, topology->channel, topology->queue);
}

/* Any other refusal does not end the source, since what is bound goes on delivering. */
txbox_code txbox_repairs_take_frame(txbox_repairs *repairs, const txbox_frame *frame,
                                    txbox_error *err)
{
    const txbox_topology *topology = &repairs->topology;
    if (frame->method.id == AMQP_QUEUE_DECLARE_OK_METHOD) {
        repairs->has_failed = false;
        rest(repairs);
    } else if (txbox_frame_refusal(frame) != 0) {
        txbox_link_send(topology->link, topology->channel, CHANNEL_CLOSE_OK, channel_close_ok, 0);
        txbox_frame_error(frame, err);
        if (txbox_hold_is_lost(repairs->hold, topology, err->text))
            return err->code;
        if (!repairs->has_failed)
            txbox_log(TXBOX_LOG_WARN, "broker.repair_failed",
                      &(txbox_log_context){.consumer = topology->subscription->consumer},
                      "cannot declare the exchanges and bindings again: %s", err->text);
        repairs->has_failed = true;
        repairs->is_open = false;
        rest(repairs);
    }
    return TXBOX_OK;
}
