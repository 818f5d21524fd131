/* What the broker can do with nothing else in the way. */
#include "bench/tool/broker.h"

#include "core/base/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum { ID_SIZE = 36 };

/* Quicker than printf, which would show in the rate. */
static void write_digits(char *out, size_t count, uint64_t number, unsigned base)
{
    for (; count > 0; number /= base)
        out[--count] = "0123456789abcdef"[number % base];
}

/* Sends from memory, with up to `window` messages unconfirmed. Its ids have the shape of UUIDs, and
 * rise unless random_ids=1. */
void run_produce(void)
{
    int64_t count = number_of("count"), keys = number_of("keys"), window = number_of("window");
    size_t size = (size_t)number_of("size");
    uint64_t scatter = number_of("random_ids") ? UINT64_C(0x9e3779b97f4a7c15) : 1;
    char *payload = txbox_alloc(size, 1), id[] = "f0000000-0000-7000-8000-000000000000";
    for (size_t i = 0; i < size; i++)
        write_digits(payload + i, 1, i < NUMBER_DIGITS + TIME_DIGITS ? 0 : (uint64_t)random(), 16);

    const broker *to = chosen_broker();
    for (int64_t n = 0; n < count; n++) {
        char key[24];
        snprintf(key, sizeof key, "%" PRId64, n % keys);
        write_digits(payload, NUMBER_DIGITS, (uint64_t)n, 10);
        if (scatter != 1)
            write_digits(id, 8, (uint64_t)n * scatter >> 32, 16);
        write_digits(id + ID_SIZE - 12, 12, (uint64_t)n, 16);
        to->send(id, txbox_bytes_of(key), (txbox_bytes){payload, size});
        if (n % (window / 4 + 1) == 0)
            to->confirm(window);
    }
    to->confirm(0);
    free(payload);
    pause(); /* like a relay, it runs until it is stopped */
}
