/* Reading a file of one JSON object a line, holding one line at a time. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/error.h"

#include <jansson.h>
#include <stdio.h>

/* Starts as {.file = file}. */
typedef struct {
    FILE *file;
    int64_t line; /* of the latest object or error, from 1 */
    txbox_buffer text;
} txbox_json_lines;

/* The next object, which the caller frees, or NULL at the end. Blank lines, a byte-order mark and
 * any line ending are fine. An error does not name the line. */
txbox_code txbox_json_lines_next(txbox_json_lines *lines, json_t **object, txbox_error *err);

/* Leaves the file open. */
void txbox_json_lines_free(txbox_json_lines *lines);
