/* Numbered messages, from the outbox through a real relay and a real consumer. */
#pragma once

#include "tests/consumer/scene.h"

typedef struct {
    scene scene;
    test_process *relay, *consumer;
    int published;
} flow;

/* Returns once the first messages are applied. */
flow flow_start(fixture *f, int partitions);

/* They are spread over a hundred keys. */
void flow_publish(flow *self, int count);

/* Waits for all to be applied, then checks: once each, in order, none parked or dead. */
void flow_check(const flow *self);
