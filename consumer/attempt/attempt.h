/* Running a handler once, within its guards. */
#pragma once

#include "consumer/attempt/tx.h"

/* Runs the fallback instead, if the job has failed already. If `failure` says TXBOX_FAILURE_NONE,
 * the transaction is ready to commit. */
void txbox_attempt_run(txbox_host *host, txbox_transaction *transaction, txbox_failure *failure);
