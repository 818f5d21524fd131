/* The example's risk service, on gRPC's own C core. It approves payments below 1,000,000 cents. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int port;
    atomic_bool is_silent;         /* lets each call run into its deadline */
    atomic_int calls;              /* begun */
    _Atomic int64_t last_limit_ms; /* the time that gRPC says the last caller allowed */
} risk_service;

/* Stops when the test ends. */
risk_service *start_risk_service(void);
