#pragma once

#include "consumer/model/consumer.h"

/* Checks the set-up and the settings, and makes the guards and the pool. Once, before any handler
 * runs. */
txbox_code txbox_consumer_prepare(txbox_consumer *consumer, txbox_error *err);
