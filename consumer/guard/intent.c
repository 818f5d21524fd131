#include "consumer/guard/intent.h"

#include "consumer/guard/call.h"
#include "consumer/guard/intent.sql.h"
#include "core/base/clock.h"
#include "core/base/memory.h"
#include "core/store/row.h"
#include "core/store/trip.h"

#include <stdio.h>
#include <utlist.h>

enum { RECORDING_TIME_MS = 2000 }; /* granted even past the deadline: the other choice is doubt */

typedef struct txbox_outcome_record {
    txbox_buffer message_id, reply;
    char key[TXBOX_CALL_KEY_SIZE];
    char xact[24];
    const char *outcome; /* NULL if the call did nothing */
    struct txbox_outcome_record *next;
} outcome_record;

static void free_record(outcome_record *record)
{
    txbox_buffer_free(&record->message_id);
    txbox_buffer_free(&record->reply);
    free(record);
}

void txbox_intents_init(txbox_intents *intents)
{
    *intents = (txbox_intents){0};
    pthread_mutex_init(&intents->lock, NULL);
}

void txbox_intents_destroy(txbox_intents *intents)
{
    outcome_record *record, *next;
    LL_FOREACH_SAFE (intents->unrecorded, record, next)
        free_record(record);
    pthread_mutex_destroy(&intents->lock);
}

static const txbox_consumer *consumer_of(const txbox_tx *tx)
{
    return txbox_tx_handler(tx)->consumer;
}

static outcome_record *new_record(const txbox_intent *intent, const txbox_call *call,
                                  txbox_call_outcome outcome)
{
    outcome_record *record = txbox_alloc(1, sizeof *record);
    txbox_bytes id = txbox_tx_message(call->tx)->id;
    txbox_buffer_add(&record->message_id, id.data, id.size);
    memcpy(record->key, call->key, sizeof record->key);
    snprintf(record->xact, sizeof record->xact, "%s", intent->xact);
    if (outcome == TXBOX_CALL_SUCCESS || outcome == TXBOX_CALL_REFUSED) {
        record->outcome = txbox_call_outcome_name(outcome);
        txbox_buffer_add(&record->reply, call->reply.data, call->reply.size);
    }
    return record;
}

static txbox_code save(txbox_db *db, int64_t owner, const outcome_record *record, txbox_error *err)
{
    return txbox_trip_query(db, NULL, err, sql_end_call, owner,
                            txbox_bytes_value(txbox_buffer_bytes(&record->message_id)), record->key,
                            record->xact, record->outcome,
                            txbox_bytes_value(txbox_buffer_bytes(&record->reply)));
}

/* No call begins until these are saved, so there are never more of them than workers. */
static void save_later(txbox_intents *intents, outcome_record *record)
{
    pthread_mutex_lock(&intents->lock);
    LL_PREPEND(intents->unrecorded, record);
    pthread_mutex_unlock(&intents->lock);
}

/* The lock may be held by an attempt with a later deadline. */
static txbox_code catch_up(txbox_tx *tx, txbox_db *db, txbox_error *err)
{
    txbox_intents *intents = &consumer_of(tx)->guards->intents;
    int64_t owner = consumer_of(tx)->owner;
    txbox_code rc = TXBOX_OK;
    txbox_tx_pause_watch(tx);
    pthread_mutex_lock(&intents->lock);
    while (intents->unrecorded && (rc = save(db, owner, intents->unrecorded, err)) == TXBOX_OK) {
        outcome_record *saved = intents->unrecorded;
        intents->unrecorded = saved->next;
        free_record(saved);
    }
    pthread_mutex_unlock(&intents->lock);
    txbox_tx_resume_watch(tx);
    return rc;
}

static txbox_intent_state read_verdict(const PGresult *rows, txbox_call *call)
{
    txbox_bytes verdict = txbox_row_bytes(rows, 0, 0), reply = txbox_row_bytes(rows, 0, 1);
    if (txbox_bytes_are(verdict, "new"))
        return TXBOX_INTENT_NEW;
    if (txbox_bytes_are(verdict, "in_doubt"))
        return TXBOX_INTENT_IN_DOUBT;
    txbox_call_set_reply(call, reply.data, reply.size);
    return txbox_bytes_are(verdict, "success") ? TXBOX_INTENT_SUCCEEDED : TXBOX_INTENT_REFUSED;
}

txbox_intent_state txbox_intent_begin(txbox_intent *intent, txbox_call *call, bool intends)
{
    txbox_tx *tx = call->tx;
    intent->xact =
        txbox_rows_text(txbox_query(tx, "SELECT pg_catalog.pg_current_xact_id()::text"), 0, 0);
    intent->db = intent->xact ? txbox_tx_side_db(tx) : NULL;
    if (intent->db == NULL)
        return TXBOX_INTENT_FAILED;

    txbox_intents *intents = &consumer_of(tx)->guards->intents;
    int64_t owner = consumer_of(tx)->owner;
    PGresult *rows = NULL;
    txbox_error err;
    txbox_code rc = catch_up(tx, intent->db, &err);
    if (rc == TXBOX_OK) {
        txbox_tx_note_call(tx);
        rc = txbox_trip_query(intent->db, &rows, &err, sql_begin_call, owner,
                              txbox_bytes_value(txbox_tx_message(tx)->topic),
                              txbox_bytes_value(txbox_tx_message(tx)->id), call->key,
                              call->dependency->name, call->request->name, intent->xact, intends);
        /* The intent may have committed all the same, for a call that will not be made. */
        if (txbox_is_outage(rc))
            save_later(intents, new_record(intent, call, TXBOX_CALL_FAILED));
    }
    if (rc != TXBOX_OK) {
        txbox_tx_fail(tx, &err);
        return TXBOX_INTENT_FAILED;
    }
    txbox_intent_state state = read_verdict(rows, call);
    PQclear(rows);
    return state;
}

void txbox_intent_end(const txbox_intent *intent, const txbox_call *call,
                      txbox_call_outcome outcome)
{
    if (outcome == TXBOX_CALL_UNKNOWN)
        return;
    const txbox_consumer *consumer = consumer_of(call->tx);
    outcome_record *record = new_record(intent, call, outcome);
    int64_t time_ms = txbox_time_left_ms(call->tx);
    txbox_db_set_deadline(intent->db, txbox_now_ms() + MAX(time_ms, RECORDING_TIME_MS));

    /* The connection may have broken while the call ran. */
    txbox_error err;
    txbox_tx_pause_watch(call->tx);
    txbox_code rc = save(intent->db, consumer->owner, record, &err);
    if (txbox_is_outage(rc) && txbox_db_connect(intent->db, &err) == TXBOX_OK)
        rc = save(intent->db, consumer->owner, record, &err);
    txbox_tx_resume_watch(call->tx);
    if (rc == TXBOX_OK) {
        free_record(record);
        return;
    }
    /* The time went on the outage, so it is not the message's timeout. */
    if (txbox_is_outage(rc) && txbox_time_left_ms(call->tx) == 0)
        txbox_tx_fail(call->tx, &err);
    save_later(&consumer->guards->intents, record);
    txbox_log_context context = txbox_gate_log_context(&call->dependency->gate, call->tx);
    txbox_log(TXBOX_LOG_WARN, "call.unrecorded", &context,
              "%s ended as %s, which is kept in memory until it can be recorded: %s",
              call->request->name, txbox_call_outcome_name(outcome), err.text);
}

txbox_outcome txbox_intent_leave_in_doubt(txbox_tx *tx, const char *dependency, const char *name,
                                          const char *key, const char *why)
{
    txbox_log_context context = txbox_tx_log_context(tx);
    context.dependency = dependency;
    char *text =
        txbox_format("%s may have carried out \"%s\" (%s): ask it about the key %s", dependency,
                     name, why ? why : "an earlier attempt did not learn the outcome", key);
    txbox_log(TXBOX_LOG_ERROR, "call.in_doubt", &context, "%s", text);
    txbox_tx_conclude(tx, TXBOX_REJECT, "in_doubt", 0, "%s", text);
    txbox_tx_insist(tx);
    free(text);
    return TXBOX_REJECT;
}

bool txbox_intent_clears(txbox_tx *tx)
{
    if (!txbox_tx_has_calls(tx))
        return true;
    txbox_db *db = txbox_tx_side_db(tx);
    if (db == NULL)
        return false;

    PGresult *rows = NULL;
    txbox_error err;
    if (catch_up(tx, db, &err) != TXBOX_OK ||
        txbox_trip_query(db, &rows, &err, sql_find_doubt, (int64_t)consumer_of(tx)->owner,
                         txbox_bytes_value(txbox_tx_message(tx)->topic),
                         txbox_bytes_value(txbox_tx_message(tx)->id),
                         txbox_tx_predates_upgrade(tx)) != TXBOX_OK) {
        txbox_tx_fail(tx, &err);
        return false;
    }
    bool is_clear = PQntuples(rows) == 0;
    if (!is_clear)
        txbox_intent_leave_in_doubt(tx, txbox_row_text(rows, 0, 0), txbox_row_text(rows, 0, 1),
                                    txbox_row_text(rows, 0, 2), NULL);
    PQclear(rows);
    return is_clear;
}
