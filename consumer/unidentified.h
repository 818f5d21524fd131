/* Messages that are parked under a made-up id, and get their real one when they are replayed.
 *
 *   no-id-...                                     nothing gave it an id
 *   unnamed-...                                   the same, and then its replay killed `identify`
 *   unidentified-FINGERPRINT[@RECORD][:ID]        it killed `identify` as it arrived
 *
 * The last keeps what the broker said of the message: RECORD is PARTITION/OFFSET[/VERSION]. Its key
 * and type are provisional too. It is the same for a redelivery, which is thus a duplicate.
 */
#pragma once

#include "consumer/model/job.h"
#include "core/base/identity.h"

/* Not a hash of the message: two that look alike are still two. */
void txbox_make_up_id(txbox_identity *identity);

/* For a delivery that kills the callback. */
void txbox_make_up_unidentified_id(txbox_identity *identity, const txbox_delivery *delivery);

/* For any job just read from parking, in the transaction that has its row locked. By now the
 * settings or the callback may find its id. True if the row changes, and must be read again. */
bool txbox_job_queue_naming(const txbox_consumer *consumer, txbox_db *db, txbox_job *job);
