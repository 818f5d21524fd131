/* The messages that RabbitMQ has yet to answer for, by their tags, and the reports on the rest.
 * Tags count from 1 on each new channel, and answers come in any order. */
#pragma once

#include "core/broker/sink.h"

enum { TXBOX_CONFIRMS_MAX = 16384 };

typedef struct {
    const txbox_message *msg; /* NULL once answered */
    void *token;
    uint64_t end;  /* of its frames, in the bytes of the connection */
    bool returned; /* as unroutable; an ack follows all the same */
    txbox_serial serial;
} txbox_unconfirmed;

/* Starts as {0}. */
typedef struct {
    txbox_unconfirmed ring[TXBOX_CONFIRMS_MAX];
    uint64_t oldest, next; /* tags less one */
    uint64_t returns_from; /* returns come in order, so none is for an earlier message */
    size_t pending;

    txbox_report reports[TXBOX_CONFIRMS_MAX];
    uint64_t reports_taken, reports_made;
} txbox_confirms;

bool txbox_confirms_are_full(const txbox_confirms *confirms);
void txbox_confirms_add(txbox_confirms *confirms, txbox_unconfirmed sent);

/* NULL if nothing is pending. */
const txbox_unconfirmed *txbox_confirms_oldest(const txbox_confirms *confirms);

/* A return has no tag, so it is matched by content. False if nothing pending matches. */
bool txbox_confirms_return(txbox_confirms *confirms, const txbox_message *returned);

/* Reports the message of `tag`, and with `multiple` all before it, as `verdict` without a token. */
void txbox_confirms_answer(txbox_confirms *confirms, uint64_t tag, bool multiple,
                           txbox_report verdict);

/* Reports all that is pending, and starts on a new channel. */
void txbox_confirms_restart(txbox_confirms *confirms, txbox_report verdict);

size_t txbox_confirms_take(txbox_confirms *confirms, txbox_report *reports, size_t capacity);
