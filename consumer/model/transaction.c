#include "consumer/model/transaction.h"

#include <stdlib.h>
#include <utlist.h>

void txbox_transaction_add(txbox_transaction *transaction, txbox_statement *statement)
{
    DL_APPEND(transaction->statements, statement);
    transaction->bytes += statement->size;
}

void txbox_transaction_drop_statements(txbox_transaction *transaction)
{
    for (txbox_statement *first; (first = transaction->statements) != NULL; free(first))
        transaction->statements = first->next;
    transaction->bytes = 0;
}
