#include "cli/command.h"
#include "core/base/units.h"
#include "core/store/schema.h"

static txbox_code print_sql(cli_context *cli, const char *after)
{
    int64_t version = 0;
    if (after != NULL && txbox_parse_count(after, &version, &cli->error) != TXBOX_OK)
        return txbox_error_wrap(&cli->error, "--after");
    if (version > txbox_schema_version())
        return txbox_error_set(&cli->error, TXBOX_INVALID, "--after: the latest version is %d",
                               txbox_schema_version());
    txbox_buffer sql = {0};
    txbox_schema_print((int)version, &sql);
    cli_print(&sql);
    return TXBOX_OK;
}

static void report_wait(const char *reason)
{
    cli_remark("Not migrated yet: %s.", reason);
}

txbox_code cli_migrate(cli_context *cli)
{
    const char *print = NULL, *after = NULL;
    const txbox_flag flags[] = {
        {"print", NULL, "Print the SQL instead of running it.", &print},
        {"after", "VERSION", "With --print: leave out the migrations up to this version.", &after},
        {0},
    };
    const txbox_syntax syntax = {
        .usage = "txbox migrate [--print [--after VERSION]]",
        .about =
            "Installs or upgrades the txbox schema, in one transaction. It is safe to repeat,\n"
            "and to run from several hosts at once. It needs no superuser and no extension.\n"
            "It waits for the open transactions that use txbox, and writers go on meanwhile.",
        .examples = "  txbox migrate --database-url postgres://app@localhost/shop\n"
                    "  txbox migrate --print > V1__txbox.sql\n",
        .flags = flags,
    };
    if (!cli_parse(cli, &syntax))
        return cli->error.code;
    if (print != NULL)
        return print_sql(cli, after);
    if (after != NULL)
        return txbox_error_set(&cli->error, TXBOX_INVALID, "--after needs --print");

    txbox_migrated migrated;
    cli->db = txbox_db_new(&cli->settings, "txbox migrate");
    if (txbox_schema_migrate(cli->db, report_wait, &migrated, &cli->error) != TXBOX_OK)
        return cli->error.code;
    cli_remark("The txbox schema is %s at version %d.", migrated.has_changed ? "now" : "already",
               migrated.version);
    return TXBOX_OK;
}
