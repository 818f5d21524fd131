/* The header txbox-stream, which any producer can write. */
#include "core/broker/stamp.h"
#include "tests/fuzz/fuzz.h"

void fuzz(txbox_bytes input, char *text)
{
    /* The input's own check, or hardly any would get past it. */
    const char *dot = strchr(text, '.');
    uint32_t check = dot != NULL ? (uint32_t)strtoul(dot + 1, NULL, 36) : 0;
    txbox_stamp stamp = txbox_stamp_parse(input, check);
    if (stamp.origin == 0) {
        assert(memcmp(&stamp, &(txbox_stamp){0}, sizeof stamp) == 0);
        return;
    }
    assert(0 <= stamp.previous && stamp.previous < stamp.run && stamp.run <= stamp.number);
    assert(stamp.previous <= stamp.confirmed && stamp.confirmed < stamp.number);
    assert(stamp.partitions == 0 ||
           (0 < stamp.old_partitions && stamp.old_partitions < stamp.partitions));
    assert(txbox_stamp_parse(input, check + 1).origin == 0);

    char printed[TXBOX_STAMP_SIZE];
    txbox_stamp again = txbox_stamp_parse(txbox_stamp_print(&stamp, check, printed), check);
    assert(memcmp(&again, &stamp, sizeof stamp) == 0);
}
