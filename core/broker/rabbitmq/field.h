/* The values in a message's headers. Any producer can write them, so they are read here: below
 * 0.14 rabbitmq-c recurses without limit, and from then on it refuses what is nested deeply. */
#pragma once

#include "core/broker/rabbitmq/reader.h"

typedef struct {
    char kind;         /* an AMQP_FIELD_KIND_ */
    txbox_bytes bytes; /* the value, without its size; absent for a void */
} txbox_field;

txbox_field txbox_field_read(txbox_reader *reader);

/* A string or a void as it is. Anything else as JSON, which is written to `space`. */
txbox_bytes txbox_field_text(txbox_field field, txbox_buffer *space);
