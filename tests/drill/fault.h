/* A fault is a function that breaks something, calls meanwhile(), and mends it.
 *
 * Faults overlap by nesting: meanwhile() runs the round's next fault, or else lets time pass. A
 * round has at most one fault of each layer, outermost first, so each fault finds what it needs
 * still working. An inner fault may wait for every key, so none may be held during meanwhile(). */
#pragma once

#include "drill.h"

typedef enum {
    OPERATIONS, /* these two need messages to flow */
    STEPS,
    DATABASE_STATE, /* these three need SQL to work */
    RELAYS,
    CONSUMERS,
    BROKER,
    NETWORK,
    DATABASE_SERVER,
    LAYERS,
} fault_layer;

/* How many times a fault is in the deck. The quick set leaves out the slow ones. */
typedef enum { SLOW = 1, USUAL = 4, OFTEN = 8 } fault_weight;

typedef struct fault {
    const char *name;
    void (*run)(drill *d);
    fault_layer layer;
    fault_weight weight;
    int needs;
} fault;

// clang-format off
#define FAULT(run, ...) {#run, run, __VA_ARGS__}
// clang-format on

/* Each ends in {0}. */
extern const fault process_faults[], step_faults[], database_faults[], broker_faults[],
    network_faults[], operator_faults[], recovery_faults[], call_faults[];

/* Every fault in turn, from 0; NULL after the last. */
const fault *fault_at(int index);

void meanwhile(drill *d);
