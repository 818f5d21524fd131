#include "core/resilience/backoff.h"

int64_t txbox_backoff_ms(int64_t first_ms, int64_t cap_ms, int64_t failures, double chance)
{
    int64_t ceiling_ms = first_ms;
    for (int64_t i = 1; i < failures && ceiling_ms > 0 && ceiling_ms < cap_ms; i++)
        ceiling_ms *= 2;
    if (ceiling_ms > cap_ms)
        ceiling_ms = cap_ms;
    return ceiling_ms - (int64_t)((double)ceiling_ms * chance / 2);
}
