/* A consumer as a whole program. */
#include "consumer/attempt/watchdog.h"
#include "core/base/arguments.h"
#include "core/base/log.h"
#include "core/base/memory.h"
#include "core/base/stderr.h"
#include "core/base/text.h"
#include "core/service/signals.h"

#include <errno.h>
#include <stdio.h>

enum { EXIT_USAGE = 2 };

static void print_help(const txbox_syntax *syntax)
{
    txbox_buffer help = {0};
    txbox_arguments_help(syntax, &help);
    fputs(help.data, stdout);
    txbox_buffer_free(&help);
}

static txbox_code read_settings(txbox_consumer *consumer, int argc, char **argv, bool *wants_help,
                                txbox_error *err)
{
    const char *program = program_invocation_short_name;
    char *usage = txbox_format("%s [FLAGS]", program);
    char *about = txbox_format("Runs the txbox consumer \"%s\" until SIGTERM.", consumer->name);
    char *examples = txbox_format("  export TXBOX_DATABASE_URL=postgres://app@localhost/shop\n"
                                  "  export TXBOX_BROKER_URL=kafka://localhost:9092\n"
                                  "  %s --workers 8 --http-listen 127.0.0.1:9464\n",
                                  program);
    txbox_syntax syntax = {usage, about, examples, .settings = TXBOX_SETTING_CONSUMER};
    txbox_arguments arguments = {0};
    txbox_code rc = txbox_arguments_parse(&arguments, &syntax, argc, argv, consumer->options, err);
    *wants_help = rc == TXBOX_OK && arguments.wants_help;
    if (*wants_help)
        print_help(&syntax);
    free(examples);
    free(about);
    free(usage);
    return rc;
}

static void stop(void *consumer)
{
    txbox_consumer_stop(consumer);
}

static void print_error(const txbox_error *err)
{
    txbox_buffer line = {0};
    txbox_buffer_printf(&line, "%s: ", program_invocation_short_name);
    txbox_text_escape(&line, txbox_bytes_of(err->text), sizeof err->text);
    txbox_stderr_write(line.data);
    txbox_buffer_free(&line);
}

int txbox_consumer_main(txbox_consumer *consumer, int argc, char **argv)
{
    txbox_error err;
    bool wants_help;
    txbox_code rc = read_settings(consumer, argc, argv, &wants_help, &err);
    if (rc == TXBOX_OK && !wants_help) {
        txbox_log_to_stderr();
        txbox_watchdog_catch_faults();
        txbox_signals_on_stop(stop, consumer);
        rc = txbox_consumer_run(consumer, &err);
        txbox_signals_on_stop(NULL, NULL);
    }
    if (rc != TXBOX_OK)
        print_error(&err);
    txbox_consumer_free(consumer);
    if (rc == TXBOX_INVALID || rc == TXBOX_NOT_FOUND)
        return EXIT_USAGE;
    return rc == TXBOX_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
