#include "core/base/start.h"

#include "core/base/memory.h"
#include "core/base/text.h"
#include "core/base/timestamp.h"

txbox_code txbox_start_parse(const char *text, txbox_start *start, txbox_error *err)
{
    *start = txbox_word_is_in("now", text) ? TXBOX_START_NOW : TXBOX_START_OLDEST;
    if (txbox_word_is_in("oldest|start|now", text))
        return TXBOX_OK;
    if (txbox_timestamp_parse_past(text, start, err) != TXBOX_OK)
        return txbox_error_set(err, TXBOX_INVALID,
                               "\"%.60s\" is not oldest, now, a time such as 2027-01-31T22:00Z, or "
                               "a time ago such as 2h",
                               text);
    *start = MAX(*start, TXBOX_START_OLDEST);
    return TXBOX_OK;
}
