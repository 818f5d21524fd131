/* Log lines. An event is a stable name, such as "message.dead"; a storm of one is throttled. */
#pragma once

#include "core/base/message.h"
#include "core/base/settings.h"
#include "txbox/log.h"

/* What a line is about. Fields left at zero are left out. */
typedef struct {
    const char *route;
    const char *consumer;
    const char *dependency;
    const txbox_message *message; /* its id, topic and trace id; never its key or payload */
    int64_t attempt;
    int64_t time_left_ms;
} txbox_log_context;

/* `event` must be a string literal. `context` may be NULL. Any bytes are safe in the text. */
void txbox_log(txbox_log_level level, const char *event, const txbox_log_context *context,
               const char *format, ...) TXBOX_PRINTF(4);

/* Says how many lines were skipped in each storm whose window is over at that txbox_now_ms(). */
void txbox_log_report_skipped(int64_t now_ms);

/* Applies `log.level` and `log.format`. */
void txbox_log_configure(const txbox_settings *settings);

/* Logs to standard error, unless the program has set a writer. */
void txbox_log_to_stderr(void);
