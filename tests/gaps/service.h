/* service_program in a scene. Its table `charge` shows each time that a message was applied. */
#pragma once

#include "tests/gaps/scene.h"

/* The scene's own consumer, which has no dependency. */
extern const char ledger_program[];

typedef struct {
    scene scene;
    const char *other_topic;
    bool is_idempotent;
} service;

/* In one database, with a relay running. */
service service_new(fixture *f, bool is_idempotent);

test_process *service_start(const service *s, const char *name);

/* Runs it until the table has that many rows, and stops it. */
void service_run(const service *s, const char *name, int charges);

/* Publishes one message, with its number as its id and payload. */
void service_publish(const service *s, const char *topic, int number);

/* Must succeed. Returns standard error. */
const char *remarks_of(run_result result);

void assert_refused(run_result result, const char *cause);
