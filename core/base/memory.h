/* Allocation that aborts on failure, so that no caller has an error path for it. */
#pragma once

#include "txbox/api.h"

#include <stdlib.h>
#include <sys/param.h> /* MIN and MAX */

#define TXBOX_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define TXBOX_NEVER_NULL __attribute__((returns_nonnull))

/* Zeroed. All of these are released with free(). */
void *txbox_alloc(size_t count, size_t size) TXBOX_NEVER_NULL;
void *txbox_realloc(void *block, size_t count, size_t size) TXBOX_NEVER_NULL;
char *txbox_strdup(const char *text) TXBOX_NEVER_NULL;
char *txbox_format(const char *format, ...) TXBOX_PRINTF(1) TXBOX_NEVER_NULL;
