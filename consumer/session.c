#include "consumer/session.h"

#include "core/base/memory.h"
#include "core/store/row.h"
#include "core/store/schema.h"

#include <poll.h>

txbox_session *txbox_session_new(txbox_consumer *consumer)
{
    txbox_session *session = txbox_alloc(1, sizeof *session);
    session->consumer = consumer;
    session->settings = txbox_consumer_lane_settings(consumer);
    txbox_meters_init(&session->meters, consumer);
    session->db = txbox_db_new(session->settings, "txbox worker");
    session->side_db = txbox_db_new(session->settings, "txbox worker's side");
    session->pipeline = txbox_pipeline_new(session->db);
    if (consumer->worker.start != NULL)
        session->worker_state = consumer->worker.start(consumer->worker.user);
    return session;
}

void txbox_session_free(txbox_session *session)
{
    if (session == NULL)
        return;
    if (session->consumer->worker.stop != NULL)
        session->consumer->worker.stop(session->worker_state, session->consumer->worker.user);
    txbox_isolation_free(&session->isolation);
    txbox_pipeline_free(session->pipeline);
    txbox_db_free(session->side_db);
    txbox_db_free(session->db);
    free(session->settings);
    free(session);
}

/* A server that speaks to an idle connection is saying goodbye. Finding that out now is cheaper
 * than in the middle of a handler. */
static void drop_if_closed(txbox_db *db)
{
    PGconn *conn = txbox_db_conn(db);
    if (conn != NULL && PQtransactionStatus(conn) == PQTRANS_IDLE &&
        poll(&(struct pollfd){PQsocket(conn), POLLIN, 0}, 1, 0) > 0)
        txbox_db_disconnect(db);
}

static txbox_code end_abandoned_backend(txbox_session *session, bool *was_working, txbox_error *err)
{
    PGresult *rows = NULL;
    txbox_code rc =
        txbox_db_query(session->db, &rows, err, "SELECT txbox.end_group_backend($1, $2)",
                       session->backend, session->deadline_lock);
    if (rc == TXBOX_OK && was_working != NULL)
        *was_working = txbox_row_bool(rows, 0, 0);
    if (!txbox_is_outage(rc))
        session->backend = 0;
    PQclear(rows);
    return rc;
}

txbox_code txbox_session_connect(txbox_session *session, bool *was_working, txbox_error *err)
{
    drop_if_closed(session->db);
    bool is_new = txbox_db_conn(session->db) == NULL;
    if (is_new)
        txbox_isolation_free(&session->isolation);

    txbox_code rc = txbox_schema_connect(session->db, err);
    if (rc == TXBOX_OK && session->backend != 0)
        rc = end_abandoned_backend(session, was_working, err);
    if (rc == TXBOX_OK)
        rc = txbox_isolation_survey(&session->isolation, session->db, err);
    if (rc != TXBOX_OK)
        txbox_db_disconnect(session->db);
    else if (is_new)
        txbox_pipeline_reset(session->pipeline, session->isolation.backend);
    return rc;
}

void txbox_session_disconnect(txbox_session *session)
{
    txbox_db_disconnect(session->db);
    txbox_db_disconnect(session->side_db);
}

txbox_db *txbox_session_side_db(txbox_session *session, txbox_error *err)
{
    drop_if_closed(session->side_db);
    txbox_db_set_deadline(session->side_db, 0);
    return txbox_db_connect(session->side_db, err) == TXBOX_OK ? session->side_db : NULL;
}
