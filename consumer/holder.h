#pragma once

#include "consumer/consumer.h"
#include "core/store/db.h"

/* Finds out how the broker is to know a consumer that has registered. */
txbox_code txbox_consumer_load_holder(txbox_consumer *consumer, txbox_db *db, txbox_error *err);
