/* Keeping the messages of one transaction from seeing each other's state.
 *
 * Undoing everything after each message would cost most of what a simple UPDATE does. So the
 * database is surveyed for what could leak, and each group ends by checking that this still holds.
 */
#pragma once

#include "core/store/pipeline.h"

/* A group gives up on a lock long before PostgreSQL looks for a deadlock. */
#define TXBOX_SHARED_LOCK_TIMEOUT "200ms"
enum { TXBOX_ALONE_LOCK_TIMEOUT_MS = 2000 };

/* What txbox.end_group() raises. */
#define TXBOX_SQLSTATE_SHARED_TEMPORARY "TXG01"
#define TXBOX_SQLSTATE_STALE_SURVEY "TXG02"

/* Starts as {0}. */
typedef struct {
    int64_t expires_ms;
    int64_t backend;        /* the process that answered */
    bool is_utf8;           /* the database's encoding */
    bool hides_settings;    /* a statement can change a setting without saying so */
    char *publishing_words; /* see txbox.publishing_words() */
    bool defers;            /* there are deferrable constraints */
    char *make_immediate;   /* the statement that restores those that start immediate, or NULL */
    int64_t newest_trigger, code_version;
} txbox_isolation;

/* Surveys the database, unless that was done recently. Nothing may be queued. */
txbox_code txbox_isolation_survey(txbox_isolation *isolation, txbox_db *db, txbox_error *err);
void txbox_isolation_free(txbox_isolation *isolation);

/* True if a group of this size resets settings only after a message that is seen to change them. */
bool txbox_isolation_is_trusted(const txbox_isolation *isolation, size_t group_size);

/* By the survey: whether the statement could call txbox.publish(). */
bool txbox_isolation_may_publish(const txbox_isolation *isolation, const char *sql);

/* Queues what ends one message's part and readies the transaction for the next. */
void txbox_isolation_separate(const txbox_isolation *isolation, txbox_pipeline *pipeline,
                              int author, bool resets_settings);

/* Queues what follows the last message. Nothing that any of them set outlives it. */
void txbox_isolation_close(const txbox_isolation *isolation, txbox_pipeline *pipeline,
                           bool is_shared, bool was_trusted);
