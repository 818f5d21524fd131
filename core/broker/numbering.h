/* Numbers the messages of one route's streams, and follows what the broker confirms. No I/O.
 *
 * A stream's first run in a term begins at the time, in microseconds. So its numbers are above any
 * that were used before, even by a relay that crashed or a database that has since been restored.
 */
#pragma once

#include "core/broker/announcement.h"
#include "core/broker/stamp.h"

typedef struct txbox_numbering txbox_numbering;
typedef struct txbox_numbered_stream txbox_numbered_stream;

/* One sending of a message. {0} if it has no number. */
typedef struct {
    txbox_numbered_stream *stream;
    int64_t number;
} txbox_serial;

/* What a route saves of a stream. The topic lasts as long as the numbering. */
typedef struct {
    const char *topic;
    int32_t stream;
    int64_t confirmed;
    int64_t run;       /* of that number */
    int64_t least_seq; /* of the rows confirmed since the last save; 0 if none was of the outbox */
} txbox_stream_progress;

/* A count of partitions that a Kafka topic has begun to be spread over. */
typedef struct {
    const char *topic;
    int32_t count;
} txbox_partition_count;

txbox_numbering *txbox_numbering_new(int64_t origin);
void txbox_numbering_free(txbox_numbering *numbering);

/* Since the Unix epoch. Set it before the first message, and now and then after. */
void txbox_numbering_set_time(txbox_numbering *numbering, int64_t now_us);

/* Before the stream's first message: where it was saved. */
void txbox_numbering_resume(txbox_numbering *numbering, txbox_bytes topic, int32_t stream,
                            int64_t confirmed, int64_t run);

/* The same for a topic's last two counts of partitions. `before` is 0 if it has had only one. */
void txbox_numbering_resume_partitions(txbox_numbering *numbering, txbox_bytes topic, int32_t count,
                                       int32_t before);

/* The count in use; 0 if there is none yet. */
int32_t txbox_numbering_partitions(const txbox_numbering *numbering, txbox_bytes topic);

/* If it is larger than the last, the topic's stamps tell of both from now on. */
void txbox_numbering_set_partitions(txbox_numbering *numbering, txbox_bytes topic, int32_t count);

/* True from a change of count until it is taken. Nothing may be sent under it before it is saved.
 */
bool txbox_numbering_must_be_saved(const txbox_numbering *numbering);

/* Takes the next count that was set, oldest first. False if there is none. */
bool txbox_numbering_take_partitions(txbox_numbering *numbering, txbox_partition_count *taken);

/* Numbers a message that is about to be sent. Every serial must be settled or taken back, or else
 * the numbering freed. `header` is a view of `text`. */
txbox_serial txbox_numbering_next(txbox_numbering *numbering, txbox_bytes topic, int32_t stream,
                                  char text[TXBOX_STAMP_SIZE], txbox_bytes *header);

/* `seq` is that of the message's row in the outbox, or 0. */
void txbox_numbering_settle(txbox_numbering *numbering, txbox_serial serial, bool is_stored,
                            int64_t seq);

/* For the message that was numbered last, if it never left. Its run goes on, so that those still on
 * their way are counted, and would be missed. */
void txbox_numbering_take_back(txbox_serial serial);

/* Takes the next stream that has moved since it was last taken. False if there is none. */
bool txbox_numbering_take_progress(txbox_numbering *numbering, txbox_stream_progress *progress);

/* Takes the next stream that has a confirmed number. False ends a round of them all. */
bool txbox_numbering_announce(txbox_numbering *numbering, txbox_announcement *announcement);
