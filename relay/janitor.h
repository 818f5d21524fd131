/* A thread that reclaims the outbox's space, and keeps the backlog gauges. */
#pragma once

#include "core/base/settings.h"

typedef struct txbox_janitor txbox_janitor;

txbox_janitor *txbox_janitor_start(txbox_options *options);

/* Asks it to end, without waiting. True once it has. */
bool txbox_janitor_stop(txbox_janitor *janitor);

/* It must have ended. */
void txbox_janitor_free(txbox_janitor *janitor);
