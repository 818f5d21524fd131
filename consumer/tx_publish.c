/* What a handler publishes. */
#include "consumer/attempt.h"

#include "core/base/derived_id.h"
#include "core/base/memory.h"
#include "core/store/publish.h"

enum { TRACEPARENT_MAX = 256 };

/* The payload tells apart two messages of one id, should an operator let the second in. A derived
 * id has no such twin, and its payload may differ from run to run. */
void txbox_tx_send_cause(txbox_tx *tx)
{
    const txbox_message *cause = tx->job->message;
    const txbox_bytes parts[] = {
        txbox_bytes_of(txbox_consumer_first_name(tx->session->consumer)),
        cause->topic,
        txbox_id_is_derived(cause->id) ? (txbox_bytes){0} : cause->payload,
    };
    char id[TXBOX_DERIVED_ID_SIZE];
    txbox_derived_id_make(cause->id, parts, TXBOX_LENGTH(parts), id);
    txbox_pipeline_queue(tx->session->pipeline, TXBOX_BY_TXBOX,
                         "SELECT pg_catalog.set_config('txbox.cause', $1, true)", id);
    tx->has_sent_cause = true;
}

/* Another producer's malformed header must not make the handler's own publishing fail. */
static const char *traceparent_of(const txbox_message *msg)
{
    txbox_bytes parent = txbox_headers_find(msg->headers, "traceparent");
    bool is_usable = parent.size > 0 && parent.size <= TRACEPARENT_MAX &&
                     strspn(parent.data, "0123456789abcdefABCDEF-") == parent.size;
    return is_usable ? parent.data : NULL;
}

void txbox_publish(txbox_tx *tx, const txbox_outgoing *message)
{
    txbox_tx_refuse_cut_text(tx, &message->payload);
    txbox_publish_statement statement;
    txbox_publish_statement_fill(&statement, message, traceparent_of(tx->job->message));
    txbox_exec_values(tx, statement.sql, statement.values, TXBOX_PUBLISH_VALUES);
    txbox_publish_statement_free(&statement);
}
