/* Consumer processes that run scripts from a real broker. */
#pragma once

#include "support/test.h"

#define SCRIPT_PROGRAM TXBOX_TEST_PROGRAMS "/consumer_script_program"

typedef struct {
    fixture *f;
    const char *consumer, *topic;
} scene;

/* Makes the tables, a topic and a consumer's name. Nothing runs yet. */
scene scene_set(fixture *f, int partitions);

/* On Kafka, lets each process take the place of the last without waiting out its session. */
void scene_run_one_at_a_time(const scene *s);

/* Returns once messages will reach it. */
test_process *scene_start(const scene *s, const char *instance);

/* Sends `count` messages over `keys` keys, without flushing. Ids are numbers from `first`. */
void scene_send(const scene *s, int first, int count, int keys, const char *body);

#define scene_publish(s, ...) broker_publish((s)->f->broker, .topic = (s)->topic, __VA_ARGS__)

/* A path for a script's `await`. */
const char *gate_new(void);
/* Until a handler has come to the gate, since the last call. */
void gate_wait_for_handler(const char *gate);
void gate_open(const char *gate);

void wait_for_applied(test_db *db, int64_t count);

/* "a,b,c": the ids in the order of their applying. */
const char *applied_ids(test_db *db);

/* "id:state:attempts:reason,...", in the order of their parking. */
#define PARKED_SUMMARY                                                                         \
    "SELECT coalesce(string_agg(concat_ws(':', txbox.readable(id), state, attempts, reason), " \
    "',' ORDER BY number), '') FROM txbox.parked"
#define assert_parked(db, expected) assert_string_equal(sql_text(db, PARKED_SUMMARY), expected)
#define wait_for_parked(db, expected) wait_for_text(db, expected, PARKED_SUMMARY)

/* `count` messages with numbers for ids were each applied once, in order per key. */
void assert_once_and_in_order(test_db *db, int64_t count);
