/* A service with its own database, set up by one release of txbox and run by that one or another.
 * Each of its programs has a role with only its own duty. */
#pragma once

#include "support/test.h"

typedef struct {
    const char *txbox, *ledger;
} release;

release old_release(void); /* 0.1.0 */
release new_release(void);

typedef struct {
    fixture *f;
    test_db *db; /* as the owner */
    test_db *writer;
    const char *relay_url, *consumer_url, *operator_url;
    const char *consumer, *topic; /* what its ledger is called, and reads */
} shop;

/* Installs the schema and the ledger's table in `db`, which is empty. */
shop shop_open(fixture *f, test_db *db, release with);

/* Must succeed. Returns standard output. */
#define txbox_at(s, with, url, ...) \
    output_of(run_program((s)->f, (with).txbox, __VA_ARGS__, "--database-url", url))
#define as_owner(s, with, ...) txbox_at(s, with, (s)->db->url, __VA_ARGS__)
#define as_operator(s, with, ...) txbox_at(s, with, (s)->operator_url, __VA_ARGS__)

test_process *shop_start_relay(const shop *s, release with);
/* Returns once what is published from now on will reach it. */
test_process *shop_start_ledger(const shop *s, release with);

/* Publishes a number to `topic` under the id KEY-NUMBER. `more` is further arguments, or "". */
void shop_publish(const shop *s, const char *topic, const char *key, int number, const char *more);

/* Waits until the key's entries are exactly these numbers, in this order. */
void shop_wait_for(const shop *s, const char *key, const char *numbers);
