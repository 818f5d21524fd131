/* What the fuzz targets share. A target only parses: it opens no file and no connection. */
#pragma once

#include "core/base/error.h"
#include "core/base/memory.h"
#include "core/base/message.h"

#include <assert.h>
#include <stdio.h>

/* Each target defines this. `text` is a copy of `input` with a NUL after it, and may be changed. */
void fuzz(txbox_bytes input, char *text);

/* Takes a line off `rest`, and ends it with a NUL in place. Empty after the last. */
char *next_line(char **rest);

/* Lines: topic, key, id, type, payload, then names and values of headers. "-" is absent. The
 * caller frees. */
txbox_message *message_of_lines(txbox_bytes input);

void assert_same_message(const txbox_message *a, const txbox_message *b);

/* Bad input is TXBOX_INVALID, with a text. */
void assert_refused(txbox_code rc, const txbox_error *err);

/* Stands in for fopen() in the code under test: whatever the path, the file holds `fuzz_file`. */
extern txbox_bytes fuzz_file;
FILE *fuzz_fopen(const char *path, const char *mode);
