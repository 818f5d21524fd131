#pragma once

#include "core/base/error.h"

/* Reads a UTF-8 file of up to 1 MiB, such as settings or a secret. A byte-order mark is dropped,
 * and every line ends in a bare "\n". The caller frees `text`, which is NULL after an error. */
txbox_code txbox_text_file_read(const char *path, char **text, txbox_error *err);
