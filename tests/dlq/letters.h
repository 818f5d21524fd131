/* Dead letters made with the store's own calls, and a stand-in for whoever applies them. */
#pragma once

#include "core/store/parking.h"
#include "support/test.h"

/* What is left out is a dead letter of the consumer "billing" on the topic "orders". With a `count`
 * there are that many, and each has "-1", "-2"... after its id and key. */
typedef struct {
    const char *consumer, *route;
    const char *id, *topic, *key, *type, *payload;
    const char *reason, *sqlstate, *error;
    bool follows, releases_key;
    int count;
} letter_spec;

#define park(f, ...) park_letters(f, (letter_spec){__VA_ARGS__})
void park_letters(fixture *f, letter_spec spec);
void park_message(fixture *f, const txbox_message *msg, bool releases_key);

/* Both last until the test ends. */
txbox_settings *settings_of(fixture *f);
txbox_db *connect_store(fixture *f);

/* Each takes the rows that are due now and match an SQL condition, and returns how many. */
int64_t apply_due(fixture *f, const char *condition);
int64_t kill_due(fixture *f, const char *condition);

int64_t count_parked(fixture *f, const char *condition);

#define run_dlq(f, ...) run_txbox(f, "dlq", __VA_ARGS__)
#define dlq_output(f, ...) txbox_output(f, "dlq", __VA_ARGS__)
/* The first line of a command's --json. */
#define dlq_json(f, ...) first_json(dlq_output(f, __VA_ARGS__, "--json"))
json_t *first_json(const char *lines);

/* The ids that `list` gives for a filter, with spaces between. */
#define listed_ids(f, ...) ids_in(dlq_output(f, "list", __VA_ARGS__, "--json"))
const char *ids_in(const char *lines);

int64_t int_of(const json_t *object, const char *field);
const char *text_of(const json_t *object, const char *field);

/* It must have exited with that code, saying that. */
#define assert_refused(result, status, part)     \
    do {                                         \
        run_result refused_ = (result);          \
        assert_contains(refused_.err, part);     \
        assert_int_equal(refused_.code, status); \
    } while (0)
