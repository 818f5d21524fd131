/* A chain's last transaction, for all that is not a handler's. Its commit waits for the disk. */
#pragma once

#include "consumer/model/job.h"

bool txbox_needs_closing(txbox_job *const *jobs, size_t count);

/* Parks the finished jobs that are to be, and ends the leases of the lines that are left idle. */
void txbox_queue_closing(txbox_connection *connection, const txbox_consumer *consumer,
                         const txbox_settings *settings, txbox_job *const *jobs, size_t count);
