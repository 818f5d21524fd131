/* The consumer's own thread: from the broker to the workers, and their acks back. */
#pragma once

#include "consumer/workers.h"
#include "core/service/health.h"
#include "core/service/service.h"

/* All of it is borrowed. */
typedef struct {
    txbox_consumer *consumer;
    txbox_service *service;
    txbox_health *health;
    txbox_suspects *suspects;
    txbox_workers *workers;
    const txbox_waker *maintenance;
    atomic_bool *is_behind;
} txbox_intake_parts;

/* Runs until the consumer is stopped, then drains. Fails only if the broker's settings are bad. */
txbox_code txbox_intake_run(const txbox_intake_parts *parts, txbox_error *err);
