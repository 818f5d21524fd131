/* txbox_read(): many handlers' queries share a read-only transaction, and each is rolled back
 * before the next. */
#pragma once

#include "consumer/attempt/tx.h"
#include "consumer/commit/combiner.h"

void txbox_reads_run(txbox_combiner *combiner, txbox_tx *tx, const txbox_statement *statement,
                     PGresult **rows);
