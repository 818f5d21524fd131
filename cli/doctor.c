#include "admin/doctor/doctor.h"
#include "cli/command.h"
#include "cli/table.h"
#include "core/base/text.h"

static void print_finding(const json_t *finding)
{
    txbox_buffer lines = {0};
    txbox_buffer_printf(&lines, "%-8s ", cli_text(finding, "severity"));
    txbox_text_escape(&lines, txbox_bytes_of(cli_text(finding, "subject")), SIZE_MAX);
    txbox_buffer_printf(&lines, ": ");
    txbox_text_escape(&lines, txbox_bytes_of(cli_text(finding, "text")), SIZE_MAX);
    if (cli_text(finding, "fix") != NULL) {
        txbox_buffer_printf(&lines, "\n%-8s -> ", "");
        txbox_text_escape(&lines, txbox_bytes_of(cli_text(finding, "fix")), SIZE_MAX);
    }
    txbox_buffer_printf(&lines, "\n");
    cli_print(&lines);
}

txbox_code cli_doctor(cli_context *cli)
{
    const char *json = NULL;
    const txbox_flag flags[] = {CLI_JSON_FLAG(&json), {0}};
    const txbox_syntax syntax = {
        .usage = "txbox doctor [--json]",
        .about =
            "Checks the database, schema, privileges, brokers, topology and library versions,\n"
            "and says how to fix what it finds. Give it the relay's settings. It changes\n"
            "nothing, and exits with 1 if it finds a problem.",
        .examples = "  txbox doctor\n  txbox doctor --json\n",
        .flags = flags,
        .settings = TXBOX_SETTING_RELAY,
    };
    if (!cli_parse(cli, &syntax))
        return cli->error.code;

    json_t *findings = txbox_doctor(&cli->settings), *finding;
    size_t i;
    json_array_foreach (findings, i, finding) {
        (json != NULL ? cli_print_json : print_finding)(finding);
        if (strcmp(cli_text(finding, "severity"), "problem") == 0)
            cli->status = CLI_EXIT_FAILED;
    }
    json_decref(findings);
    return TXBOX_OK;
}
