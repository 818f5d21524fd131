/* What one thread needs to run messages. It knows no broker and no other thread. */
#pragma once

#include "consumer/isolation.h"
#include "consumer/meters.h"
#include "consumer/suspects.h"
#include "consumer/watchdog.h"

typedef struct txbox_session {
    txbox_consumer *consumer;
    txbox_settings *settings; /* by lane */
    txbox_meters meters;
    void *worker_state;

    txbox_db *db;
    txbox_db *side_db;
    txbox_pipeline *pipeline;
    txbox_isolation isolation;
    bool expects_repeats; /* the last group had a duplicate */

    /* Of a transaction that is open, or may still be on the server. */
    int64_t backend;
    int64_t deadline_lock;

    /* The owner of the session may set these. */
    txbox_marks marks;  /* to find a message that kills the process */
    txbox_watch *watch; /* to find one that hangs */
} txbox_session;

/* On the thread that will use it: this runs the program's worker `start` and `stop`. The consumer
 * has been prepared and registered. */
txbox_session *txbox_session_new(txbox_consumer *consumer);
void txbox_session_free(txbox_session *session);

/* Readies it for a transaction. If it had to abandon one, it ends that backend, and `was_working`
 * (which may be NULL) says whether it was still busy with a statement. */
txbox_code txbox_session_connect(txbox_session *session, bool *was_working, txbox_error *err);

/* Gives up its connections until they are needed again. */
void txbox_session_disconnect(txbox_session *session);

/* NULL if it cannot connect. */
txbox_db *txbox_session_side_db(txbox_session *session, txbox_error *err);
