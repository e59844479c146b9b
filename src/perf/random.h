/* random.h: SplitMix64. Any state is a seed, and a run that is repeated sends the same load. */
#pragma once

#include "base/defs.h"

static inline uint64_t wk_random_next(uint64_t *state)
{
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

/* From 0 up to, and without, 1. */
static inline double wk_random_unit(uint64_t *state)
{
    return (double)(wk_random_next(state) >> 11) * 0x1p-53;
}
