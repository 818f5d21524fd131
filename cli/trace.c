#include "admin/trace.h"

#include "cli/command.h"
#include "cli/table.h"

txbox_code cli_trace(cli_context *cli)
{
    const char *json = NULL;
    const txbox_flag flags[] = {CLI_JSON_FLAG(&json), {0}};
    const txbox_syntax syntax = {
        .usage = "txbox trace ID [--json]",
        .about = "Says whether a message is pending, published or parked on each route, and\n"
                 "whether each consumer that uses this database has applied or parked it.",
        .examples = "  txbox trace 01a2cfb2-2002-7fac-b6cf-3592c8366334\n",
        .flags = flags,
        .operands_min = 1,
        .operands_max = 1,
    };
    if (!cli_parse(cli, &syntax) || cli_connect(cli) != TXBOX_OK)
        return cli->error.code;

    static const cli_column columns[] = {
        {"KIND", "kind"},
        {"NAME", "name"},
        {"STATE", "state"},
        {"AS", "parked_as"},
        {"TOPIC", "topic"},
        {"AT", "at"},
        {"REASON", "reason"},
        {"ERROR", "error", CLI_TEXT, 80},
        {0},
    };
    json_t *steps;
    txbox_code rc = txbox_trace(cli->db, cli->arguments.operands[0], &steps, &cli->error);
    if (rc == TXBOX_OK)
        cli_print_rows(columns, steps, json != NULL);
    json_decref(steps);
    return rc;
}
