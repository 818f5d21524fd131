/* Waiting for recovery, and reading the verdict of checker.sql. */
#include "drill.h"

#include <inttypes.h>

enum { SUSPICIOUS_AFTER_MS = 5000 };

void write_to_keys(drill *d, int first_key, int keys, const char *type)
{
    sql(d->f->db, "SELECT write('%s', %d, %d, 1, '%s')", d->topic, first_key, keys, type);
}

int64_t count_dead_letters(drill *d)
{
    return sql_int(d->f->db, "SELECT count(*) FROM txbox.parked WHERE state = 'dead'");
}

/* Prints the counts so far. False if any is not zero. */
static bool report(drill *d)
{
    gateway_report(d);
    const json_t *audit = parse_json(sql_text(d->f->db, "SELECT audit()"));
    const json_t *counts = json_object_get(audit, "counts");
    d->messages += json_integer_value(json_object_get(audit, "messages"));
    printf("checked: %d faults, %" PRId64 " messages", d->faults, d->messages);
    for (const char *const *kind = LIST("lost", "doubled", "reordered", "phantom", "wrongly dead",
                                        "charged", "false gap", "called twice");
         *kind != NULL; kind++)
        printf(", %lld %s", json_integer_value(json_object_get(counts, *kind)), *kind);
    printf("\n");
    if (!json_is_null(counts))
        printf("%s\n", json_string_value(json_object_get(audit, "examples")));
    return json_is_null(counts);
}

static _Noreturn void give_up(drill *d, const char *why)
{
    /* A failed test shows what its processes printed. */
    run_txbox(d->f, "status");
    run_txbox(d->f, "dlq", "list");
    run_txbox(d->f, "gap", "list");
    fail_test("%s, with seed %u", why, d->plan.seed);
}

/* A dead letter holds its key for good, so there is no use in waiting. */
static bool is_hopeless(drill *d, const test_wait *wait)
{
    return now_ms() - wait->started_ms > SUSPICIOUS_AFTER_MS && count_dead_letters(d) > 0 &&
           sql_bool(d->f->db, "SELECT EXISTS (SELECT FROM wrongly_dead)");
}

int64_t await_keys(drill *d, int first_key, int keys)
{
    test_db *db = d->f->db;
    test_wait wait = wait_begin(WAIT_LIMIT_S);
    sql(db, "DELETE FROM marker");
    const char *numbers = sql_text(db,
                                   "SELECT write('%s', %d, %d, 1, 'marker');"
                                   "SELECT array_agg(last ORDER BY key) FROM counter",
                                   d->topic, first_key, keys);
    const char *arrived = textf("SELECT count(DISTINCT key) FROM marker"
                                " WHERE number = ('%s'::bigint[])[key + 1]"
                                " AND key >= %d AND key < %d",
                                numbers, first_key, first_key + keys);
    while (sql_int(db, "%s", arrived) < keys) {
        actors_tend(d);
        gateway_settle_doubts(d);
        if (is_hopeless(d, &wait) || !wait_goes_on(&wait)) {
            writers_pause(d->writers);
            printf("\n");
            report(d);
            give_up(d, "it did not recover");
        }
    }
    writers_note_recovery(d->writers);
    return now_ms() - wait.started_ms;
}

void allow_gaps(drill *d)
{
    keep_outbox(d, true);
    await_keys(d, 0, KEYS);
    sql(d->f->db, "INSERT INTO loss_expected DEFAULT VALUES");
}

/* The markers have then shown every gap. */
void forbid_gaps(drill *d)
{
    await_keys(d, 0, KEYS);
    wait_for_int(d->f->db, 0, "SELECT count(*) FROM txbox.gaps");
    sql(d->f->db, "DELETE FROM loss_expected");
    keep_outbox(d, false);
}

void drill_audit(drill *d)
{
    writers_pause(d->writers);
    await_keys(d, 0, KEYS);
    if (!report(d))
        give_up(d, "a promise was broken");
    writers_resume(d->writers);
}
