/* A message as JSON, byte for byte: what `txbox dlq export` writes.
 *
 *   {"id", "topic", "key", "type", "published_at", "headers": [[name, value]], "payload"}
 *
 * Bytes are a string if they are text, {"base64": ...} if not, and null if absent.
 */
#pragma once

#include "core/base/error.h"
#include "core/base/message.h"

#include <jansson.h>

/* Sets the message's fields in `object`. */
void txbox_message_to_json(const txbox_message *msg, json_t *object);

/* Needs "id", "topic" and "payload", takes "headers" as an object too, and ignores fields that are
 * not the message's. `msg` is released with free(), and is NULL after an error. */
txbox_code txbox_message_from_json(const json_t *object, txbox_message **msg, txbox_error *err);
