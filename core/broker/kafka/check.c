#include "core/broker/kafka/check.h"

void txbox_kafka_check_begin(txbox_kafka_check *check, txbox_partition_position known,
                             int64_t doubted)
{
    *check = (txbox_kafka_check){.peek = check->peek,
                                 .step = known.anchor_offset >= 0 ? TXBOX_CHECK_AT_ANCHOR
                                         : doubted >= 0           ? TXBOX_CHECK_AT_DOUBTED
                                                                  : TXBOX_CHECK_AT_OLDEST,
                                 .known = known,
                                 .doubted = doubted,
                                 .out_of_range = -1};
}

static txbox_kafka_check_result see_anchor(txbox_kafka_check *check, const txbox_kafka_peeked *seen)
{
    check->has_found_anchor =
        seen->kind == TXBOX_PEEKED_RECORD && seen->offset == check->known.anchor_offset;
    if (check->has_found_anchor && seen->fingerprint != check->known.fingerprint)
        return TXBOX_CHECK_NEW_TOPIC;
    if (check->has_found_anchor && check->doubted < 0)
        return TXBOX_CHECK_SAME;
    if (seen->kind == TXBOX_PEEKED_OUT_OF_RANGE)
        check->out_of_range = check->known.anchor_offset;
    check->step = check->doubted >= 0 ? TXBOX_CHECK_AT_DOUBTED : TXBOX_CHECK_AT_OLDEST;
    return TXBOX_CHECK_PENDING;
}

static txbox_kafka_check_result see_doubted(txbox_kafka_check *check,
                                            const txbox_kafka_peeked *seen)
{
    if (seen->kind == TXBOX_PEEKED_OUT_OF_RANGE)
        check->out_of_range = check->doubted;
    check->step = TXBOX_CHECK_AT_OLDEST;
    return TXBOX_CHECK_PENDING;
}

/* The low watermark only rises. So an offset that was out of range, and is not below it now, was
 * beyond the end. */
static txbox_kafka_check_result see_oldest(txbox_kafka_check *check, const txbox_kafka_peeked *seen)
{
    check->low = seen->low;
    bool is_newer = !check->has_found_anchor && seen->kind == TXBOX_PEEKED_RECORD &&
                    seen->offset < check->known.offset &&
                    seen->timestamp_ms > check->known.newest_ms;
    if (is_newer || check->out_of_range >= seen->low)
        return TXBOX_CHECK_NEW_TOPIC;
    return check->doubted >= 0 && check->doubted < seen->low ? TXBOX_CHECK_LOSS : TXBOX_CHECK_SAME;
}

txbox_kafka_check_result txbox_kafka_check_poll(txbox_kafka_check *check)
{
    txbox_kafka_check_result result = TXBOX_CHECK_PENDING;
    while (result == TXBOX_CHECK_PENDING) {
        int64_t offset = check->step == TXBOX_CHECK_AT_ANCHOR    ? check->known.anchor_offset
                         : check->step == TXBOX_CHECK_AT_DOUBTED ? check->doubted
                                                                 : RD_KAFKA_OFFSET_BEGINNING;
        txbox_kafka_peeked seen = txbox_kafka_peek_at(&check->peek, offset);
        if (seen.kind == TXBOX_PEEKED_NOTHING_YET)
            return TXBOX_CHECK_PENDING;
        result = check->step == TXBOX_CHECK_AT_ANCHOR    ? see_anchor(check, &seen)
                 : check->step == TXBOX_CHECK_AT_DOUBTED ? see_doubted(check, &seen)
                                                         : see_oldest(check, &seen);
    }
    txbox_kafka_peek_stop(&check->peek);
    check->step = TXBOX_CHECK_IDLE;
    return result;
}
