/* Seeded chance for property tests. SEED in the environment picks other sequences. */
#pragma once

#include "support/test.h"

typedef struct {
    unsigned short state[3];
} dice;

static inline dice dice_for_round(int round)
{
    const char *seed = getenv("SEED");
    return (dice){{0x330e, (unsigned short)round, seed ? strtoul(seed, NULL, 10) & 0xffff : 1}};
}

/* In [0, 1). */
static inline double chance(dice *d)
{
    return erand48(d->state);
}

static inline int64_t roll(dice *d, int64_t lowest, int64_t highest)
{
    return lowest + (int64_t)(chance(d) * (double)(highest - lowest + 1));
}
