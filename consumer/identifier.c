#include "consumer/identifier.h"

#include "core/base/clock.h"
#include "core/base/memory.h"

#include <pthread.h>
#include <xxhash.h>

/* The broker must be polled while PostgreSQL is away, so marks are given up on for a while. */
enum { MARK_MS = 1000, OUTAGE_MS = 10000 };

struct txbox_identifier {
    txbox_suspects *suspects;
    txbox_watchdog *watchdog;

    pthread_mutex_t lock; /* over the rest */
    txbox_db *db;
    int64_t reconnect_ms;
    txbox_marks shared_marks; /* name the unsuspected messages of one poll */
    txbox_marks own_marks;    /* name one suspect */
    txbox_watch *watch;
};

txbox_identifier *txbox_identifier_new(const txbox_consumer *consumer,
                                       const txbox_settings *settings, txbox_suspects *suspects,
                                       txbox_watchdog *watchdog)
{
    if (consumer->identify.call == NULL)
        return NULL;
    txbox_identifier *identifier = txbox_alloc(1, sizeof *identifier);
    identifier->suspects = suspects;
    identifier->watchdog = watchdog;
    pthread_mutex_init(&identifier->lock, NULL);
    identifier->db = txbox_db_new(settings, "txbox identify");
    identifier->shared_marks = txbox_marks_new(suspects);
    identifier->own_marks = txbox_marks_new(suspects);
    return identifier;
}

void txbox_identifier_free(txbox_identifier *identifier)
{
    if (identifier == NULL)
        return;
    txbox_db_free(identifier->db);
    pthread_mutex_destroy(&identifier->lock);
    free(identifier);
}

static uint64_t mix(uint64_t hash, txbox_bytes bytes)
{
    return XXH3_64bits_withSeed(bytes.data, bytes.size, hash + (bytes.data == NULL));
}

int64_t txbox_fingerprint(const txbox_message *msg)
{
    uint64_t hash = 0; /* a sum, since a broker may reorder the headers of a redelivery */
    txbox_header header;
    for (txbox_bytes rest = msg->headers; txbox_headers_next(&rest, &header);)
        hash += mix(mix(0, header.name), header.value);
    const txbox_bytes fields[] = {msg->topic, msg->key, msg->id, msg->type, msg->payload};
    for (size_t i = 0; i < TXBOX_LENGTH(fields); i++)
        hash = mix(hash, fields[i]);
    return (int64_t)hash;
}

static void mark(txbox_identifier *identifier, txbox_marks *marks, txbox_array *fingerprints)
{
    if (txbox_now_ms() < identifier->reconnect_ms)
        return;
    txbox_error ignored;
    txbox_db_set_deadline(identifier->db, txbox_now_ms() + MARK_MS);
    if (txbox_db_connect(identifier->db, &ignored) != TXBOX_OK ||
        txbox_marks_mark(marks, identifier->db, fingerprints, &ignored) != TXBOX_OK)
        identifier->reconnect_ms = txbox_now_ms() + OUTAGE_MS;
    txbox_db_set_deadline(identifier->db, 0);
}

static void unmark(txbox_identifier *identifier, txbox_marks *marks)
{
    txbox_db_set_deadline(identifier->db, txbox_now_ms() + MARK_MS);
    txbox_marks_clear(marks, identifier->db);
    txbox_db_set_deadline(identifier->db, 0);
}

static void enter(txbox_identifier *identifier)
{
    pthread_mutex_lock(&identifier->lock);
    identifier->watch = txbox_watch_new(identifier->watchdog);
}

void txbox_identifier_enter(txbox_identifier *identifier, const txbox_delivery *deliveries,
                            size_t count)
{
    if (identifier == NULL)
        return;
    enter(identifier);
    if (!txbox_suspects_want_marks(identifier->suspects))
        return;
    txbox_array fingerprints = {0};
    for (size_t i = 0; i < count; i++) {
        int64_t fingerprint = txbox_fingerprint(deliveries[i].message);
        if (txbox_suspicion_of(identifier->suspects, fingerprint) == TXBOX_UNSUSPECTED)
            txbox_array_add_bigint(&fingerprints, fingerprint);
    }
    if (fingerprints.count > 0)
        mark(identifier, &identifier->shared_marks, &fingerprints);
    txbox_array_free(&fingerprints);
}

void txbox_identifier_leave(txbox_identifier *identifier)
{
    if (identifier == NULL)
        return;
    unmark(identifier, &identifier->shared_marks);
    txbox_watch_free(identifier->watch);
    pthread_mutex_unlock(&identifier->lock);
}

/* Without PostgreSQL there is no trial, and the callback just runs. */
static void try_suspect(txbox_identifier *identifier, int64_t fingerprint, txbox_death *death)
{
    txbox_error err;
    for (int tries = 0; tries < 2; tries++) { /* an idle connection may have been closed */
        if (txbox_db_connect(identifier->db, &err) != TXBOX_OK ||
            txbox_suspects_try(identifier->suspects, identifier->db, fingerprint, death, &err) ==
                TXBOX_OK)
            return;
    }
}

static void call(const txbox_consumer *consumer, const txbox_settings *settings,
                 txbox_identity *identity, const txbox_message *msg, int64_t fingerprint,
                 bool marks_alone, txbox_death *death)
{
    txbox_identifier *identifier = consumer->identify.identifier;
    txbox_suspicion suspicion = txbox_suspicion_of(identifier->suspects, fingerprint);
    txbox_suspects_enter(identifier->suspects, suspicion);
    if (suspicion == TXBOX_SUSPECTED_STRONGLY)
        try_suspect(identifier, fingerprint, death);
    if (death->has_happened) {
        txbox_suspects_leave(identifier->suspects);
        return;
    }
    marks_alone |= suspicion != TXBOX_UNSUSPECTED;
    if (marks_alone) {
        txbox_array alone = {0};
        txbox_array_add_bigint(&alone, fingerprint);
        mark(identifier, &identifier->own_marks, &alone);
        txbox_array_free(&alone);
    }
    txbox_watch_begin_identify(identifier->watch, fingerprint,
                               txbox_now_ms() + settings->attempt_timeout_ms +
                                   settings->attempt_grace_ms);
    consumer->identify.call(identity, msg, consumer->identify.user);
    txbox_watch_end(identifier->watch);
    if (marks_alone)
        unmark(identifier, &identifier->own_marks);
    if (suspicion != TXBOX_UNSUSPECTED)
        txbox_suspects_forget(identifier->suspects, identifier->db, fingerprint);
    txbox_suspects_leave(identifier->suspects);
}

void txbox_identify(const txbox_consumer *consumer, const txbox_settings *settings,
                    txbox_identity *identity, const txbox_message *msg, txbox_death *death)
{
    txbox_identity_read(identity, settings, msg);
    if (consumer->identify.identifier != NULL)
        call(consumer, settings, identity, msg, txbox_fingerprint(msg), false, death);
    else if (consumer->identify.call != NULL)
        consumer->identify.call(identity, msg, consumer->identify.user);
}

void txbox_identify_parked(const txbox_consumer *consumer, txbox_identity *identity,
                           const txbox_message *msg, txbox_job *job)
{
    txbox_settings settings;
    txbox_settings_resolve(&settings, consumer->options, TXBOX_SCOPE_PROCESS, NULL);
    txbox_identifier *identifier = consumer->identify.identifier;
    if (identifier == NULL) {
        txbox_identify(consumer, &settings, identity, msg, &job->identify_death);
        return;
    }
    const int64_t replay[] = {job->number, job->failed_at_us};
    int64_t fingerprint = (int64_t)mix((uint64_t)txbox_fingerprint(msg),
                                       (txbox_bytes){(const char *)replay, sizeof replay});
    txbox_identity_read(identity, &settings, msg);
    enter(identifier);
    call(consumer, &settings, identity, msg, fingerprint,
         txbox_suspects_want_marks(identifier->suspects), &job->identify_death);
    txbox_identifier_leave(identifier);
    if (job->identify_death.has_happened)
        job->id_hash = fingerprint; /* so that setting it aside clears the evidence */
}
