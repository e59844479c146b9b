/* powers.h: the powers of ten to 128 bits, which both reading and printing floats multiply by.
 * The tables are computed on first use. Thread: any. */
#pragma once

#include "base/defs.h"

#include <stdatomic.h>

#define WK_POWER_MIN (-342)
#define WK_POWER_MAX 324
#define WK_POWER_LAST_EXACT 55 /* 5^55 is the last power of five that fits in 128 bits */

typedef unsigned __int128 wk_u128;

extern wk_u128 wk_powers[WK_POWER_MAX - WK_POWER_MIN + 1];

/* For each biased exponent of a float: what its significand is multiplied by to give the value in
 * units of the power of ten just above the gap between doubles there. That has 15 or 16 digits. */
typedef struct {
    uint64_t high; /* 32 bits on either side of the binary point */
    uint32_t low;  /* the next 32, rounded down */
    int32_t point; /* how many of 16 digits precede the decimal point */
} wk_float_scale;

extern wk_float_scale wk_float_scales[256];

extern atomic_bool wk_powers_ready; /* release on set, so that whoever sees it sees the tables */

WK_COLD void wk_powers_compute(void);

static inline void wk_powers_prepare(void)
{
    if (!atomic_load_explicit(&wk_powers_ready, memory_order_acquire))
        wk_powers_compute();
}

/* The leading 128 bits of 10^n, rounded down; the top one is set. */
static inline wk_u128 wk_power_of_ten(int n)
{
    wk_powers_prepare();
    return wk_powers[n - WK_POWER_MIN];
}

/* floor(log2(10^n)): the weight of that top bit. The factor is log2(10) in 19 binary places. */
static inline int wk_power_exponent(int n)
{
    return (n * 1741647) >> 19;
}

/* floor(log10(2^n)), or of three quarters of 2^n. The constants are log10(2) and log10(4/3) in 22
 * binary places. */
static inline int wk_decimal_exponent(int n, bool three_quarters)
{
    return (n * 1262611 - (three_quarters ? 524031 : 0)) >> 22;
}

/* The leading 128 bits of the 192-bit product. */
static inline wk_u128 wk_multiply_high(wk_u128 a, uint64_t b)
{
    return (a >> 64) * b + (((wk_u128)(uint64_t)a * b) >> 64);
}
