/* Lines: names and values of the terms of a dead-letter filter. */
#include "admin/dlq/filter.h"
#include "core/base/text.h"
#include "tests/fuzz/fuzz.h"

void fuzz(txbox_bytes input, char *text)
{
    (void)input;
    txbox_dlq_filter filter = {0};
    while (text != NULL) {
        const char *name = next_line(&text), *value = next_line(&text);
        json_t *before = json_deep_copy(filter.parsed);
        txbox_error err;
        txbox_code rc = txbox_dlq_filter_set(&filter, name, value, &err);
        if (rc == TXBOX_OK) {
            /* A term that was taken and then lost would widen a purge. */
            assert(json_object_get(filter.parsed, name) != NULL);
            assert(!txbox_text_is_valid(txbox_bytes_of(value)) ||
                   strcmp(txbox_dlq_filter_get(&filter, name), value) == 0);
        } else {
            assert_refused(rc, &err);
            assert(before == filter.parsed || json_equal(before, filter.parsed));
        }
        json_decref(before);
    }
    txbox_dlq_filter_free(&filter);
}
