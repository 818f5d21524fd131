/* When librdkafka stops fetching a partition, it undoes the forwarding of its queue. Then the next
 * records would go nowhere. And before 2.1, an entry that is left in that queue keeps the client
 * from ever being destroyed if the topic is deleted. So a stopped queue is always forwarded again.
 */
#include "core/broker/kafka/fetcher.h"

static void forward_all(txbox_kafka_fetcher *fetcher,
                        const rd_kafka_topic_partition_list_t *partitions)
{
    for (int i = 0; partitions != NULL && i < partitions->cnt; i++) {
        rd_kafka_queue_t *queue = rd_kafka_queue_get_partition(
            fetcher->client, partitions->elems[i].topic, partitions->elems[i].partition);
        rd_kafka_queue_forward(queue, fetcher->records);
        txbox_buffer_add(&fetcher->queues, &queue, sizeof queue);
    }
}

static void release_all(txbox_kafka_fetcher *fetcher)
{
    rd_kafka_queue_t **queues = (rd_kafka_queue_t **)(void *)fetcher->queues.data;
    for (size_t i = 0; i < fetcher->queues.size / sizeof *queues; i++) {
        rd_kafka_queue_forward(queues[i], fetcher->records);
        rd_kafka_queue_destroy(queues[i]);
    }
    txbox_buffer_free(&fetcher->queues);
}

rd_kafka_resp_err_t txbox_kafka_fetcher_assign(txbox_kafka_fetcher *fetcher,
                                               const rd_kafka_topic_partition_list_t *partitions)
{
    forward_all(fetcher, partitions);
    rd_kafka_resp_err_t code = rd_kafka_assign(fetcher->client, partitions);
    /* librdkafka's thread stops the fetching before it answers another request. */
    rd_kafka_topic_partition_list_t *answer;
    if (rd_kafka_assignment(fetcher->client, &answer) == RD_KAFKA_RESP_ERR_NO_ERROR)
        rd_kafka_topic_partition_list_destroy(answer);
    release_all(fetcher);
    forward_all(fetcher, partitions);
    return code;
}

void txbox_kafka_fetcher_close(txbox_kafka_fetcher *fetcher)
{
    release_all(fetcher);
    rd_kafka_queue_destroy(fetcher->records);
}
