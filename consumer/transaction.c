#include "consumer/transaction.h"

#include "consumer/isolation.h"

enum { ALLOWED_MS = 10000 };

void txbox_queue_bounded_begin(txbox_db *db)
{
    txbox_db_queue(db, "BEGIN ISOLATION LEVEL READ COMMITTED");
    txbox_db_queue(db, "SELECT txbox.begin_group($1, $2)", ALLOWED_MS, TXBOX_ALONE_LOCK_TIMEOUT_MS);
}
