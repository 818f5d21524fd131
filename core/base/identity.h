/* Finding a message's id, key and type where the `message.*` settings say that they are. */
#pragma once

#include "core/base/error.h"
#include "core/base/message.h"
#include "core/base/settings.h"
#include "txbox/consumer.h"

/* Starts as {0}, and can be used for one message after another. */
struct txbox_identity {
    txbox_message message; /* a view, with the id, key and type that were found */
    int64_t digest;        /* 0 matches any */
    txbox_buffer copies[TXBOX_DIGEST - TXBOX_ID];
};

txbox_code txbox_identity_check_settings(const txbox_settings *settings, txbox_error *err);

/* Borrows from `msg`. An empty id counts as none. */
void txbox_identity_read(txbox_identity *identity, const txbox_settings *settings,
                         const txbox_message *msg);

/* Names a message that has no id after its Kafka record. An offset of -1 changes nothing. */
void txbox_identity_default_to_offset(txbox_identity *identity, int32_t partition, int64_t offset,
                                      int64_t topic_version);

void txbox_identity_free(txbox_identity *identity);

/* What a claim keeps of a payload; never 0. It is stored, so it must never change. */
int64_t txbox_digest(txbox_bytes payload);
