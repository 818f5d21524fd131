#pragma once

#include "core/base/message.h"

/* Turns the JSON of an outbox row's `headers` into a message's headers. Starts as {0}. */
typedef struct {
    txbox_buffer json, packed; /* of the last row that had any */
} txbox_header_parser;

/* The result is valid until the next call. */
txbox_bytes txbox_header_parser_read(txbox_header_parser *parser, txbox_bytes json);
void txbox_header_parser_free(txbox_header_parser *parser);
