/* The relay: sends the outbox's messages to each route's broker. */
#pragma once

#include "core/base/error.h"
#include "core/base/settings.h"

/* Runs until SIGTERM or SIGINT, and waits out any outage. Bad settings or a missing schema at the
 * start end it with an error.
 *
 * It does not wait long for a thread that is stuck on a server. `is_clean` is then false, and the
 * process must end with _exit(), freeing nothing. */
txbox_code txbox_relay_run(txbox_options *options, bool *is_clean, txbox_error *err);
