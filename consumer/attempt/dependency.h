#pragma once

#include "consumer/guard/guards.h"

/* Around a handler or its fallback, on the thread from which it may call dependencies. */
void txbox_calls_begin(txbox_tx *tx);
void txbox_calls_end(txbox_tx *tx);
