/* What a handler publishes. */
#include "consumer/attempt.h"

#include "core/base/derived_id.h"
#include "core/base/memory.h"
#include "core/store/publish.h"

#include <inttypes.h>
#include <stdio.h>
#include <utlist.h>

enum { TRACEPARENT_MAX = 256 };

/* How many messages of one topic and type the attempt has given an id. With a single count, a
 * message that only one run publishes would shift the ids of all that follow it. */
typedef struct txbox_publish_count {
    struct txbox_publish_count *next;
    int64_t kind, count;
} publish_count;

static int64_t count_one(txbox_tx *tx, txbox_bytes topic, txbox_bytes type)
{
    int64_t kind = txbox_message_key_hash(&(txbox_message){.topic = topic, .key = type});
    publish_count *found;
    LL_SEARCH_SCALAR(tx->publish_counts, found, kind, kind);
    if (found == NULL) {
        found = txbox_scratch(tx, sizeof *found);
        *found = (publish_count){.kind = kind};
        LL_PREPEND(tx->publish_counts, found);
    }
    return ++found->count;
}

/* An operator has let a second message in under an id that was applied. The reason is replaced if
 * it then fails, so only the override's other uses can be ruled out. */
static bool may_reuse_id(const txbox_job *job)
{
    return job->overridden && strcmp(job->reason, "in_doubt") != 0;
}

static void derive_id(txbox_tx *tx, const txbox_outgoing *message, char id[TXBOX_DERIVED_ID_SIZE])
{
    const txbox_message *cause = tx->job->message;
    txbox_bytes topic = txbox_bytes_of(message->topic != NULL ? message->topic : "");
    txbox_bytes type = txbox_bytes_of(message->type != NULL ? message->type : "");
    char number[24];
    snprintf(number, sizeof number, "%" PRId64, count_one(tx, topic, type));
    const txbox_bytes parts[] = {
        txbox_bytes_of(txbox_consumer_first_name(tx->session->consumer)),
        cause->topic,
        may_reuse_id(tx->job) ? cause->payload : (txbox_bytes){0},
        topic,
        type,
        txbox_bytes_of(number),
    };
    txbox_derived_id_make(cause->id, parts, TXBOX_LENGTH(parts), id);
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
    txbox_outgoing named = *message;
    char id[TXBOX_DERIVED_ID_SIZE];
    if (named.id == NULL) {
        derive_id(tx, message, id);
        named.id = id;
    }
    txbox_publish_statement statement;
    txbox_publish_statement_fill(&statement, &named, traceparent_of(tx->job->message));
    txbox_exec_values(tx, statement.sql, statement.values, TXBOX_PUBLISH_VALUES);
    txbox_publish_statement_free(&statement);
}
