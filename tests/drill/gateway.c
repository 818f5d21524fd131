/* The gateway of the drill `calls`: a file, which no crash of PostgreSQL takes back. */
#include "drill.h"

#include <inttypes.h>

void gateway_open(drill *d)
{
    if (!(d->plan.rig & WITH_CALLS))
        return;
    d->gateway = scratch_file("gateway", "");
    fixture_set(d->f, "DRILL_GATEWAY", d->gateway);
    fixture_set(d->f, "TXBOX_CALL_TIMEOUT", "1s");
    fixture_set(d->f, "TXBOX_WORKERS", "8");
}

/* An override allows one more call, so the handler is first told to leave it out. A second call is
 * then never the operator's doing. */
void gateway_settle_doubts(drill *d)
{
    if (d->gateway == NULL)
        return;
    const char *numbers = sql_text(
        d->f->db, "WITH doubt AS (TABLE in_doubt),"
                  " noted AS (INSERT INTO settled SELECT id FROM doubt ON CONFLICT DO NOTHING)"
                  " SELECT string_agg(number::text, ',') FROM doubt");
    /* It fails if an earlier replay has just taken them. Those that stay are tried again. */
    if (numbers != NULL)
        process_run(LIST(TXBOX_PROGRAM, "dlq", "replay", "--consumer", d->consumer, "--override",
                         "--yes", "--number", numbers),
                    fixture_environment(d->f), NULL);
}

void gateway_report(drill *d)
{
    if (d->gateway == NULL)
        return;
    int64_t calls = sql_int(d->f->db,
                            "TRUNCATE called; INSERT INTO called SELECT id"
                            " FROM string_to_table('%s', E'\\n') id WHERE id <> '';"
                            "SELECT count(*) FROM called",
                            read_file(d->gateway));
    printf("gateway: %" PRId64 " calls, %" PRId64 " were in doubt\n", calls,
           sql_int(d->f->db, "SELECT count(*) FROM settled"));
    assert_true(calls > 0);
}
