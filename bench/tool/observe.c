/* Making a topic, watching it fill, and checking what is in it. */
#include "bench/tool/broker.h"

#include "core/base/clock.h"
#include "core/base/memory.h"

#include <inttypes.h>
#include <stdio.h>

const broker *chosen_broker(void)
{
    return strncmp(text_of("broker"), "kafka", strlen("kafka")) == 0 ? &kafka : &rabbitmq;
}

void run_create(void)
{
    chosen_broker()->create();
}

void run_delete(void)
{
    chosen_broker()->destroy();
}

/* Answers each line of standard input. */
void run_depth(void)
{
    for (char line[16]; fgets(line, sizeof line, stdin) != NULL;)
        printf("%" PRId64 "\n", chosen_broker()->depth());
}

/* Fails unless every message comes once, whole, and in its key's order. With timed=1 it prints how
 * long each took since it was written, in microseconds. */
void run_verify(void)
{
    int64_t count = number_of("count"), keys = number_of("keys"), size = number_of("size");
    int64_t *seen = txbox_alloc((size_t)keys, sizeof *seen);
    int64_t *delays_us = txbox_alloc((size_t)count, sizeof *delays_us);
    const broker *from = chosen_broker();
    from->subscribe();
    for (int64_t i = 0; i < count; i++) {
        txbox_bytes payload = from->receive();
        if (payload.data == NULL)
            fail("only %" PRId64 " of %" PRId64 " messages arrived", i, count);
        int64_t n = payload_number(payload);
        if (n < 0 || n >= count || payload.size != (size_t)size)
            fail("message %" PRId64 " of %zu bytes was never written", n, payload.size);
        if (seen[n % keys]++ != n / keys)
            fail("message %" PRId64 " came twice, or out of its key's order", n);
        delays_us[n] = txbox_wall_us() - payload_time_us(payload);
    }
    for (int64_t n = number_of("timed") ? 0 : count; n < count; n++)
        printf("%" PRId64 "\n", delays_us[n]);
    free(delays_us);
    free(seen);
}
