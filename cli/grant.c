#include "admin/grant.h"
#include "cli/command.h"

txbox_code cli_grant(cli_context *cli)
{
    const char *duties = NULL, *revoke = NULL;
    const txbox_flag flags[] = {
        {"as", "DUTY", "writer, relay, consumer or operator; or several, with commas.", &duties},
        {"revoke", NULL, "Take the duty away instead.", &revoke},
        {0},
    };
    const txbox_syntax syntax = {
        .usage = "txbox grant ROLE --as DUTY [--revoke]",
        .about = "Gives an existing role what one duty needs, now and after later migrations.\n"
                 "Run it as the role that ran txbox migrate; it needs no superuser.\n"
                 "  writer    publishes, and runs idempotent commands; reads no message\n"
                 "  relay     runs txbox relay\n"
                 "  consumer  runs handlers, which may publish\n"
                 "  operator  uses status, dlq, trace, route, retire, config and ui",
        .examples = "  txbox grant shop --as writer\n"
                    "  txbox grant billing --as consumer,writer\n",
        .flags = flags,
        .operands_min = 1,
        .operands_max = 1,
    };
    if (!cli_parse(cli, &syntax))
        return cli->error.code;
    if (duties == NULL)
        return txbox_error_set(&cli->error, TXBOX_INVALID,
                               "give --as writer, relay, consumer or operator");
    const char *role = cli->arguments.operands[0];
    if (cli_connect(cli) != TXBOX_OK ||
        txbox_grant(cli->db, role, duties, revoke != NULL, &cli->error) != TXBOX_OK)
        return cli->error.code;
    cli_remark("Role %s can %s act as %s.", role, revoke != NULL ? "no longer" : "now", duties);
    return TXBOX_OK;
}
