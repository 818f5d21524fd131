/* Brings back the exchanges and bindings of a running consumer, on a channel of its own.
 *
 * AMQP tells of a deleted queue, which ends the source, but it has no way to ask about a binding.
 * So they are all declared again every few seconds. That changes nothing unless one is missing.
 */
#pragma once

#include "core/broker/rabbitmq/hold.h"

typedef struct {
    txbox_topology topology;
    txbox_hold hold;
    int64_t due_us;
    bool is_open, is_asking;
    bool only_checks_hold;
    bool has_failed; /* the last round */
} txbox_repairs;

/* For a topology that has just been declared. Its channel is not open yet. */
txbox_repairs txbox_repairs_of(txbox_topology topology, txbox_hold hold);

/* Queues a round if one is due. */
void txbox_repairs_tend(txbox_repairs *repairs, int64_t now_us);

/* Fails if the hold is lost, which a new source takes again or is refused. */
txbox_code txbox_repairs_take_frame(txbox_repairs *repairs, const txbox_frame *frame,
                                    txbox_error *err);
