/* Watching a replay. */
#pragma once

#include "cli/dlq/command.h"

/* How long --wait and --timeout say to wait; 0 for not at all. */
txbox_code dlq_read_wait(dlq_context *dlq, int64_t *wait_ms);

/* Prints how a replay stands. After a wait, its outcome decides the exit status. */
txbox_code dlq_follow(dlq_context *dlq, int64_t replay, int64_t wait_ms);
