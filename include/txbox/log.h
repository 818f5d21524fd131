/* Where the library's log lines go. */
#ifndef TXBOX_LOG_H
#define TXBOX_LOG_H

#include "api.h"

typedef enum {
    TXBOX_LOG_DEBUG = 7001,
    TXBOX_LOG_INFO,
    TXBOX_LOG_WARN,
    TXBOX_LOG_ERROR
} txbox_log_level;

/* Gets one line, as text or JSON (`log.format`), with no newline and no control characters.
 * Called from any thread, one call at a time; it must not call back into the library. */
typedef void (*txbox_log_writer)(txbox_log_level level, const char *line, void *user);

/* Sets the process's writer. Without one the library is silent, except that
 * txbox_consumer_main() logs to standard error. */
TXBOX_API void txbox_log_to(txbox_log_writer writer, void *user);

#endif
