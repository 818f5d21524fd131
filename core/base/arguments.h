/* A command line: the command's own flags, its operands, and any setting as a flag. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/setting_table.h"

/* {"json", NULL, "Print JSON.", &json} or {"limit", "N", "At most N.", &limit}. */
typedef struct {
    const char *name;
    const char *value_name; /* NULL for a flag that takes no value */
    const char *help;
    const char **value; /* set to the value, or to the flag's name if it takes none */
} txbox_flag;

typedef struct {
    const char *usage;       /* "txbox dlq show ID [FLAGS]" */
    const char *about;       /* a short paragraph */
    const char *examples;    /* lines, each indented by two spaces */
    const txbox_flag *flags; /* at most 64, ending with {0}; may be NULL */
    unsigned settings;       /* which settings the help lists, besides the common ones */
    size_t operands_min;
    size_t operands_max;
} txbox_syntax;

typedef struct {
    bool wants_help;
    char **operands; /* moved to the front of the argv that was parsed */
    size_t operand_count;
} txbox_arguments;

/* Parses argv[1..], then, unless help is wanted, loads the variables and the file. */
txbox_code txbox_arguments_parse(txbox_arguments *arguments, const txbox_syntax *syntax, int argc,
                                 char **argv, txbox_options *options, txbox_error *err);

void txbox_arguments_help(const txbox_syntax *syntax, txbox_buffer *out);
