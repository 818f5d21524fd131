/* A Kafka record's headers. librdkafka decodes them, and only a fetch can make a record, so the
 * three calls that would look inside one are answered here. */
#include "core/broker/kafka/record.h"
#include "tests/fuzz/fuzz.h"

const char *rd_kafka_topic_name(const rd_kafka_topic_t *rkt)
{
    (void)rkt;
    return "orders";
}

int64_t rd_kafka_message_timestamp(const rd_kafka_message_t *rkmessage,
                                   rd_kafka_timestamp_type_t *tstype)
{
    (void)tstype;
    return rkmessage->offset;
}

rd_kafka_resp_err_t rd_kafka_message_headers(const rd_kafka_message_t *rkmessage,
                                             rd_kafka_headers_t **hdrsp)
{
    *hdrsp = rkmessage->_private;
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

void fuzz(txbox_bytes input, char *text)
{
    txbox_message *sent = message_of_lines(input);
    rd_kafka_headers_t *headers = rd_kafka_headers_new(4);
    txbox_header header;
    for (txbox_bytes rest = sent->headers; txbox_headers_next(&rest, &header);)
        rd_kafka_header_add(headers, header.name.data, (ssize_t)header.name.size, header.value.data,
                            (ssize_t)header.value.size);
    rd_kafka_header_add(headers, "id", -1, sent->id.data, (ssize_t)sent->id.size);
    rd_kafka_message_t record = {.payload = (void *)sent->payload.data,
                                 .len = sent->payload.size,
                                 .offset = strtoll(text, NULL, 10),
                                 ._private = headers};

    txbox_buffer scratch = {0};
    txbox_message *received = txbox_kafka_record_read(&record, &scratch, &(txbox_stamp){0});
    assert(txbox_bytes_equal(received->id, sent->id)); /* no header of the user's can replace it */
    assert(txbox_bytes_equal(received->payload, sent->payload));
    assert(received->published_at_us >= 0);
    txbox_buffer_free(&scratch);
    rd_kafka_headers_destroy(headers);
    free(received);
    free(sent);
}
