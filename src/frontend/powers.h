/* powers.h: the powers of ten to 128 bits, which both reading and printing floats multiply by.
 * The table is computed on first use. Thread: any. */
#pragma once

#include "base/defs.h"

#include <stdatomic.h>

#define WK_POWER_MIN (-342)
#define WK_POWER_MAX 324
#define WK_POWER_LAST_EXACT 55 /* 5^55 is the last power of five that fits in 128 bits */

typedef unsigned __int128 wk_u128;

extern wk_u128 wk_powers[WK_POWER_MAX - WK_POWER_MIN + 1];
extern atomic_bool wk_powers_ready; /* release on set, so that whoever sees it sees the table */

WK_COLD void wk_powers_compute(void);

/* The leading 128 bits of 10^n, rounded down; the top one is set. */
static inline wk_u128 wk_power_of_ten(int n)
{
    if (!atomic_load_explicit(&wk_powers_ready, memory_order_acquire))
        wk_powers_compute();
    return wk_powers[n - WK_POWER_MIN];
}

/* floor(log2(10^n)): the weight of that top bit. The factor is log2(10) in 19 binary places. */
static inline int wk_power_exponent(int n)
{
    return (n * 1741647) >> 19;
}

/* The leading 128 bits of the 192-bit product. */
static inline wk_u128 wk_multiply_high(wk_u128 a, uint64_t b)
{
    return (a >> 64) * b + (((wk_u128)(uint64_t)a * b) >> 64);
}
