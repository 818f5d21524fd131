#include "core/base/name.h"

#include <string.h>

enum { CONSUMER_NAME_MAX = 200 };

static const char NAME_CHARACTERS[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";

txbox_code txbox_name_check(const char *what, const char *name, size_t limit, txbox_error *err)
{
    size_t size = strlen(name);
    if (size > 0 && size <= limit && strspn(name, NAME_CHARACTERS) == size)
        return TXBOX_OK;
    return txbox_error_set(err, TXBOX_INVALID,
                           "%s \"%.80s\" must be 1 to %zu letters, digits, dots, dashes or "
                           "underscores",
                           what, name, limit);
}

txbox_code txbox_consumer_name_check(const char *name, txbox_error *err)
{
    return txbox_name_check("the consumer name", name, CONSUMER_NAME_MAX, err);
}
