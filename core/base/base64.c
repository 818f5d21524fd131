#include "core/base/base64.h"

#include "core/base/memory.h"

#include <openssl/evp.h>

bool txbox_base64_decode(const char *text, size_t size, txbox_buffer *out)
{
    /* OpenSSL would skip white space at the ends, and read padding anywhere as zeros. */
    size_t digits =
        strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/");
    size_t padding = strspn(text + digits, "=");
    if (size % 4 != 0 || padding > 2 || digits + padding != size)
        return false;
    unsigned char *decoded = txbox_alloc(size / 4 + 1, 3);
    EVP_DecodeBlock(decoded, (const unsigned char *)text, (int)size);
    txbox_buffer_add(out, decoded, size / 4 * 3 - padding);
    free(decoded);
    return true;
}
