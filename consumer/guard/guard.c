#include "consumer/guard/guard.h"

txbox_code txbox_guards_start(txbox_consumer *consumer, txbox_error *err)
{
    return txbox_options_check_scope(consumer->options, TXBOX_SCOPE_DEPENDENCY, NULL, 0, err);
}

void txbox_guards_free(txbox_consumer *consumer)
{
    (void)consumer;
}

txbox_outcome txbox_guard_run(txbox_tx *tx)
{
    const txbox_handler *handler = txbox_tx_handler(tx);
    return handler->handle(tx, txbox_tx_message(tx), handler->user);
}

bool txbox_guards_are_stalled(const txbox_consumer *consumer)
{
    (void)consumer;
    return false;
}
