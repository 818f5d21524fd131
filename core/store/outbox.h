#pragma once

#include "core/base/message.h"

/* The JSON of an outbox row's `headers` as a message's headers, which are a view of `packed`. */
txbox_bytes txbox_outbox_headers(txbox_bytes text, txbox_buffer *packed);
