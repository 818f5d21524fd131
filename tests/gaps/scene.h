/* A producer's database, a relay and a consumer, each under its own role. Messages are numbered
 * from 1 over a few keys, and the consumer's table `entry` shows each time that one was applied. */
#pragma once

#include "support/test.h"

enum { SCENE_KEYS = 20, SCENE_PARTITIONS = 2 };

typedef struct {
    fixture *f;
    const char *topic, *consumer;
    test_db *producer, *own; /* the same, unless it was made apart */
    int published;
} scene;

scene scene_in_one_database(fixture *f);

/* `producer` is migrated. The consumer keeps the fixture's database. */
scene scene_apart(fixture *f, test_db *producer);

/* Makes the table `entry` in a further consumer's database. */
void scene_add_entries(test_db *db);

test_process *scene_start_relay(const scene *s);

/* Waits until the broker collects for it. `flags` may be NULL. */
test_process *scene_start_consumer(const scene *s, const char *const *flags);

/* On RabbitMQ, binds a queue that nobody reads, so that the relay always has somewhere to send. */
void scene_add_bystander(const scene *s);

/* These wait until the relay has saved that the broker has them. */
void scene_publish(scene *s, int count);
void scene_wait_until_sent(const scene *s);

/* Deletes the consumer's queue, or all of the topic's records. */
void scene_lose_backlog(const scene *s);

/* Waits for that many entries, and checks that each is there once, and in its key's order. */
void scene_expect(const scene *s, int count);

int64_t scene_entries(const scene *s);

/* Waits until every gap is in this state; NULL waits until there is none. */
void scene_wait_for_gaps(const scene *s, const char *state);

/* By then a promise that is not kept would have become a gap. `readers` is "min" to wait for every
 * instance, or "max" for any. */
void scene_wait_for_looks_for_gaps(const scene *s, const char *readers);

/* Runs txbox on the consumer's database, as an operator. */
#define scene_txbox(s, ...) \
    run_txbox((s)->f, __VA_ARGS__, "--database-url", scene_url_as((s)->own, "operator"))
const char *scene_url_as(test_db *db, const char *duty);
