/* A thread that copies a consumer's dead letters to `dead_letter.topic`, at least once each. The
 * dead letter itself stays where it is. */
#pragma once

#include "consumer/model/consumer.h"

typedef struct txbox_forwarder txbox_forwarder;

txbox_forwarder *txbox_forwarder_start(const txbox_consumer *consumer);
void txbox_forwarder_stop(txbox_forwarder *forwarder);
