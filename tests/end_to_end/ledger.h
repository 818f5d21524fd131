/* Writers, the real relay and a real consumer, joined by one topic. A message is a key and a
 * number, and the table `entry` shows each time that one was applied. */
#ifndef END_TO_END_LEDGER_H
#define END_TO_END_LEDGER_H

#include "support/test.h"

typedef struct {
    fixture *f;
    const char *topic, *consumer;
} ledger;

ledger ledger_create(fixture *f);

test_process *ledger_start_relay(const ledger *l);
test_process *ledger_start_consumer(const ledger *l);
/* Creates one, and starts both. */
ledger ledger_run(fixture *f);

/* Returns the message's id. */
const char *ledger_publish(const ledger *l, test_db *writer, const char *key, int number);

/* A key's numbers in the order they were applied, as in "1 2 3". */
const char *ledger_entries(const ledger *l, const char *key);
void ledger_wait_for(const ledger *l, const char *key, const char *entries);

#endif
