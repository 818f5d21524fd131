/* What an assignment with stored offsets does besides fetching: it finds where new partitions
 * start, checks that topics are still the same, and lifts barriers. */
#pragma once

#include "core/broker/kafka/assignment.h"

/* Call it at each turn. Returns how soon it wants the next, unless the waker comes first. */
int64_t txbox_kafka_upkeep_ms(txbox_kafka_assignment *assignment);
