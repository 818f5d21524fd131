#include "core/base/derived_id.h"

#include <ctype.h>
#include <openssl/sha.h>

/* An x is any hexadecimal digit. */
static const char DERIVED[] = "xxxxxxxx-xxxx-87bx-xxxx-xxxxxxxxxxxx";
static const char VERSION_7[] = "xxxxxxxx-xxxx-7xxx-xxxx-xxxxxxxxxxxx";

enum { UUID_LENGTH = TXBOX_DERIVED_ID_SIZE - 1, TIME_LENGTH = 13, VARIANT_AT = 19 };

static bool has_form(txbox_bytes id, const char *form)
{
    if (id.size != UUID_LENGTH)
        return false;
    for (size_t i = 0; i < UUID_LENGTH; i++) {
        if (form[i] == 'x' ? !isxdigit((unsigned char)id.data[i]) : id.data[i] != form[i])
            return false;
    }
    return true;
}

bool txbox_id_is_derived(txbox_bytes id)
{
    return has_form(id, DERIVED);
}

void txbox_derived_id_make(txbox_bytes cause, const txbox_bytes *parts, size_t count,
                           char id[TXBOX_DERIVED_ID_SIZE])
{
    txbox_buffer input = {0};
    for (size_t i = 0; i <= count; i++) {
        txbox_bytes part = i == 0 ? cause : parts[i - 1];
        txbox_buffer_add_u32(&input, (uint32_t)part.size);
        txbox_buffer_add(&input, part.data, part.size);
    }
    unsigned char hash[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)input.data, input.size, hash);
    txbox_buffer_free(&input);

    memcpy(id, DERIVED, sizeof DERIVED);
    const unsigned char *next = hash;
    for (char *digit = id; (digit = strchr(digit, 'x')) != NULL;)
        *digit = "0123456789abcdef"[*next++ & 0x0f];
    id[VARIANT_AT] = "89ab"[*next & 0x03];
    if (has_form(cause, VERSION_7) || has_form(cause, DERIVED)) {
        for (size_t i = 0; i < TIME_LENGTH; i++)
            id[i] = (char)tolower((unsigned char)cause.data[i]);
    }
}
