#pragma once

#include "core/base/bytes.h"

/* Appends what `text` stands for. It has `size` bytes and then a NUL. False if it is not base64. */
bool txbox_base64_decode(const char *text, size_t size, txbox_buffer *out);
