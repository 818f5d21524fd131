#pragma once

#include "core/base/message.h"

/* The message in CloudEvents' binary mode: its attributes become headers that start with `prefix`.
 * An attribute that the publisher gave as such a header is left as it is.
 * One allocation, released with free(), that borrows every other field from `msg`. */
txbox_message *txbox_cloudevents_wrap(const txbox_message *msg, const char *prefix,
                                      const char *source);
