#pragma once

#include "core/store/db.h"

/* Queues the BEGIN of a short transaction that takes locks. Like a group, it carries a deadline, so
 * another instance ends it if this process freezes. */
void txbox_queue_bounded_begin(txbox_db *db);
