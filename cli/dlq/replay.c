/* replay, replays and cancel. */
#include "cli/dlq/command.h"
#include "cli/dlq/progress.h"
#include "core/base/units.h"

#include <inttypes.h>

enum { LISTED_REPLAYS = 20 };

static txbox_code read_options(dlq_context *dlq, txbox_dlq_replay_options *options)
{
    const dlq_flags *flags = &dlq->flags;
    *options = (txbox_dlq_replay_options){.override = flags->override != NULL};
    if (flags->rate != NULL && txbox_parse_rate(flags->rate, &options->rate, dlq->err) != TXBOX_OK)
        return txbox_error_wrap(dlq->err, "--rate");
    return dlq_count(dlq, "--trial", flags->trial, &options->trial);
}

static txbox_code explain(dlq_context *dlq, const json_t *plan)
{
    json_t *summary = NULL;
    if (txbox_dlq_filter_freeze(&dlq->filter, cli_text(plan, "as_of"), dlq->err) != TXBOX_OK)
        return dlq->err->code;
    if (dlq->flags.json == NULL) {
        if (txbox_dlq_summary(dlq->db, &dlq->filter, DLQ_PREVIEW_CAUSES, &summary, dlq->err) !=
            TXBOX_OK)
            return dlq->err->code;
        dlq_print_causes(summary, false);
        json_decref(summary);
    }
    if (cli_number(plan, "needs_override") > 0)
        cli_remark("Left out: %" PRId64 " in conflict or in doubt. Look at each; if it must run, "
                   "add --override.",
                   cli_number(plan, "needs_override"));
    if (cli_number(plan, "already_queued") > 0)
        cli_remark("Left out: %" PRId64 " already in a replay. See: txbox dlq replays",
                   cli_number(plan, "already_queued"));
    return TXBOX_OK;
}

static txbox_code replay_nothing(dlq_context *dlq, const json_t *plan)
{
    if (dlq->flags.json != NULL)
        cli_print_json(plan);
    if (cli_number(plan, "needs_override") > 0)
        dlq->cli->status = CLI_EXIT_FAILED;
    if (cli_number(plan, "needs_override") + cli_number(plan, "already_queued") > 0)
        return TXBOX_OK;
    return dlq_nothing_matches(dlq, "No dead letters match. For replays under way, see: "
                                    "txbox dlq replays");
}

static txbox_code start(dlq_context *dlq, const txbox_dlq_replay_options *options,
                        const json_t *plan, int64_t wait_ms)
{
    int64_t selected = cli_number(plan, "selected"), replay = 0;
    if (selected == 0)
        return replay_nothing(dlq, plan);
    if (dlq->flags.dry_run != NULL) {
        if (dlq->flags.json != NULL)
            cli_print_json(plan);
        cli_remark("A dry run: it would replay %" PRId64 " letter%s.", selected,
                   dlq_plural(selected));
        return TXBOX_OK;
    }
    if (dlq_confirm(dlq, options->override ? "Override and replay" : "Replay", selected,
                    options->override) != TXBOX_OK ||
        txbox_dlq_replay_start(dlq->db, &dlq->filter, options, &dlq->actor, &replay, dlq->err) !=
            TXBOX_OK)
        return dlq->err->code;
    if (replay == 0) {
        cli_remark("Somebody else has just dealt with these letters. See: txbox dlq audit");
        return TXBOX_OK;
    }
    cli_remark("Started replay %" PRId64 ". It goes on without this command. To stop it: "
               "txbox dlq cancel %" PRId64,
               replay, replay);
    return dlq_follow(dlq, replay, wait_ms);
}

static txbox_code replay(dlq_context *dlq)
{
    txbox_dlq_replay_options options;
    int64_t wait_ms = 0;
    json_t *plan = NULL;
    if (read_options(dlq, &options) != TXBOX_OK || dlq_read_wait(dlq, &wait_ms) != TXBOX_OK ||
        txbox_dlq_replay_plan(dlq->db, &dlq->filter, &options, &plan, dlq->err) != TXBOX_OK)
        return dlq->err->code;
    txbox_code rc = explain(dlq, plan);
    if (rc == TXBOX_OK)
        rc = start(dlq, &options, plan, wait_ms);
    json_decref(plan);
    return rc;
}

txbox_code dlq_replay(cli_context *cli)
{
    static const dlq_command command = {
        {.usage = "txbox dlq replay [ID] [FLAGS]",
         .about =
             "Gives dead letters a fresh set of attempts, each at the consumer or route where\n"
             "it failed. With --wait it exits 0 if all were applied, 1 if any died again or\n"
             "was cancelled, and 3 if what should apply them is paused or not running.",
         .examples =
             "  txbox dlq replay --consumer billing --yes --wait\n"
             "  txbox dlq replay --cause 23503 --dry-run\n"
             "  txbox dlq replay --cause 23503 --trial 10 --rate 200/s --why 'fixed in 2.4'\n",
         .operands_max = 1},
        DLQ_FILTER | DLQ_REPLAY | DLQ_WAIT | DLQ_ASKS | DLQ_WHY | DLQ_JSON,
        replay,
    };
    return dlq_run(cli, &command);
}

static txbox_code list_replays(dlq_context *dlq)
{
    static const cli_column columns[] = {
        {"REPLAY", "replay"},
        {"STATE", "state"},
        {"AGE", "age", CLI_DURATION},
        {"SELECTED", "selected", CLI_COUNT},
        {"APPLIED", "applied", CLI_COUNT},
        {"DIED", "died", CLI_COUNT},
        {"CANCELLED", "cancelled", CLI_COUNT},
        {"PENDING", "pending", CLI_COUNT},
        {"WHO", "author", CLI_TEXT, 40},
        {"SELECTION", "selection", CLI_TEXT, 100},
        {0},
    };
    int64_t limit = LISTED_REPLAYS, number = 0, wait_ms = 0;
    if (dlq_count(dlq, "--limit", dlq->flags.limit, &limit) != TXBOX_OK ||
        dlq_count(dlq, "REPLAY", dlq->operand, &number) != TXBOX_OK ||
        dlq_read_wait(dlq, &wait_ms) != TXBOX_OK)
        return dlq->err->code;
    if (number != 0)
        return dlq_follow(dlq, number, wait_ms);
    if (wait_ms != 0)
        return txbox_error_set(dlq->err, TXBOX_INVALID,
                               "say which to wait for, as in: txbox dlq replays 3 --wait");

    json_t *replays = NULL;
    if (txbox_dlq_replays(dlq->db, limit, &replays, dlq->err) != TXBOX_OK)
        return dlq->err->code;
    cli_print_rows(columns, replays, dlq->flags.json != NULL);
    if (json_array_size(replays) == 0 && dlq->flags.json == NULL)
        cli_remark("There has been no replay.");
    json_decref(replays);
    return TXBOX_OK;
}

txbox_code dlq_replays(cli_context *cli)
{
    static const dlq_command command = {
        {.usage = "txbox dlq replays [REPLAY] [FLAGS]",
         .about = "Lists the latest replays, or shows how one is going.",
         .examples = "  txbox dlq replays\n"
                     "  txbox dlq replays 3 --wait\n",
         .operands_max = 1},
        DLQ_WAIT | DLQ_LIMIT | DLQ_JSON,
        list_replays,
    };
    return dlq_run(cli, &command);
}

static txbox_code cancel(dlq_context *dlq)
{
    int64_t number = 0;
    if (dlq_count(dlq, "REPLAY", dlq->operand, &number) != TXBOX_OK ||
        txbox_dlq_replay_cancel(dlq->db, number, &dlq->actor, dlq->err) != TXBOX_OK)
        return dlq->err->code;
    return dlq_follow(dlq, number, 0);
}

txbox_code dlq_cancel(cli_context *cli)
{
    static const dlq_command command = {
        {.usage = "txbox dlq cancel REPLAY [FLAGS]",
         .about =
             "Stops a replay. What it has not applied is dead again, but for the letters that\n"
             "are being handled at this moment.",
         .examples = "  txbox dlq cancel 3 --why 'the database is struggling'\n",
         .operands_min = 1,
         .operands_max = 1},
        DLQ_WHY | DLQ_JSON,
        cancel,
    };
    return dlq_run(cli, &command);
}
