/* A relay and billing_program, running on the fixture's servers. */
#pragma once

#include "support/test.h"

typedef struct {
    fixture *f;
    const char *topic, *consumer;
    test_process *relay, *billing;
    int relay_port, billing_port; /* of their metrics and probes */
} shop;

/* The instances are named "relay-1" and "billing-1". Returns once both are ready. */
shop open_shop(fixture *f);
void start_billing(shop *s);

/* Publishes `count` messages of a type, each with a key of its own. `payload` is SQL. */
void order(const shop *s, const char *type, int count, const char *payload);

/* Makes the handler "reject" or "retry" a type, or call it "unavailable". NULL mends it. */
void set_fault(const shop *s, const char *type, const char *kind);

void wait_for_invoices(const shop *s, int64_t count);
void wait_for_dead_letters(const shop *s, int64_t count);

/* Returns once a handler has begun, and it goes on until the type "slow" is mended. */
void hold_up_a_handler(const shop *s);

/* A value in `txbox status --json`, by an SQL/JSON path; "" if there is none. */
const char *status_at(const shop *s, const char *path);
#define wait_for_status(s, path, expected) wait_until(strcmp(status_at(s, path), expected) == 0)
#define wait_for_status_text(f, part) wait_until(strstr(txbox_output(f, "status"), part) != NULL)
