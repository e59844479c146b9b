/* number_lanes.h: a vector of 64-bit lanes, one number to a lane: four with AVX2, two with NEON.
 * Code on top of it is written once, with C's operators and the few steps here that C lacks.
 * A comparison gives all ones or zero. On other processors WK_LANES is 0, and there is no vector.
 */
#pragma once

#include "base/str.h"

#if defined(__x86_64__)
#include <immintrin.h>
#define WK_LANES 4
#define WK_LANES_TARGET __attribute__((target("avx2,bmi,bmi2,popcnt")))
#elif defined(__aarch64__)
#include <arm_neon.h>
#define WK_LANES 2
#define WK_LANES_TARGET
#else
#define WK_LANES 0
#endif

#define WK_LANES_STEP static inline __attribute__((always_inline)) WK_LANES_TARGET

/* Whether a WK_LANES_TARGET function may be called. */
static inline bool wk_lanes_usable(void)
{
#if defined(__x86_64__)
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
           __builtin_cpu_supports("bmi2");
#else
    return WK_LANES > 0;
#endif
}

#if WK_LANES

typedef uint64_t wk_lanes __attribute__((vector_size(8 * WK_LANES)));
typedef int64_t wk_lanes_i64 __attribute__((vector_size(8 * WK_LANES)));
typedef uint32_t wk_lanes_u32 __attribute__((vector_size(8 * WK_LANES)));
typedef uint16_t wk_lanes_u16 __attribute__((vector_size(8 * WK_LANES)));
typedef uint8_t wk_lanes_u8 __attribute__((vector_size(8 * WK_LANES)));
typedef double wk_lanes_f64 __attribute__((vector_size(8 * WK_LANES)));

/* Sixteen bytes for each lane. */
typedef struct {
    wk_lanes first;
    wk_lanes second;
} wk_lane_pairs;

/* Lane i gets the sixteen bytes at from[i] + offset. */
WK_LANES_STEP wk_lane_pairs wk_lanes_gather(const char *const *from, ptrdiff_t offset);

/* The reverse: lane i's sixteen bytes go to out + i * stride. */
WK_LANES_STEP void wk_lanes_scatter(char *out, size_t stride, wk_lane_pairs pairs);

/* Between lanes and neighbouring 32-bit elements. Loading extends the sign. */
WK_LANES_STEP wk_lanes wk_lanes_load32(const void *from);
WK_LANES_STEP void wk_lanes_store32(void *out, wk_lanes lanes);

/* A count outside 0 to 63, so also one below zero, gives zero. */
WK_LANES_STEP wk_lanes wk_lanes_shift_up(wk_lanes lanes, wk_lanes bits);
WK_LANES_STEP wk_lanes wk_lanes_shift_down(wk_lanes lanes, wk_lanes bits);

/* The whole product of the low 32 bits of each. */
WK_LANES_STEP wk_lanes wk_lanes_multiply(wk_lanes a, wk_lanes b);

/* The high half of each 16-bit element's product. */
WK_LANES_STEP wk_lanes_u16 wk_lanes_multiply_high(wk_lanes_u16 a, uint16_t b);

/* Each byte is a decimal digit, the first in the lowest. Gives the values of each four. */
WK_LANES_STEP wk_lanes wk_lanes_join_fours(wk_lanes digits);

WK_LANES_STEP wk_lanes wk_lanes_sum_bytes(wk_lanes lanes);

/* A bit for each lane that is not zero. */
WK_LANES_STEP unsigned wk_lanes_nonzero(wk_lanes lanes);

/* A bit for each of the 64 bytes at text that is c. */
WK_LANES_STEP uint64_t wk_lanes_find(const char *text, char c);

/* The position of the lowest set bit; anything from 0 to 64 if there is none. */
WK_LANES_STEP size_t wk_lowest_bit(uint64_t bits);

WK_LANES_STEP wk_lanes wk_lanes_of(uint64_t value)
{
    return (wk_lanes){0} + value;
}

WK_LANES_STEP wk_lanes wk_lanes_load(const void *from)
{
    wk_lanes lanes;
    memcpy(&lanes, from, sizeof lanes);
    return lanes;
}

WK_LANES_STEP void wk_lanes_store(void *out, wk_lanes lanes)
{
    memcpy(out, &lanes, sizeof lanes);
}

/* Compares as signed numbers. */
WK_LANES_STEP wk_lanes wk_lanes_above(wk_lanes a, wk_lanes b)
{
    return (wk_lanes)((wk_lanes_i64)a > (wk_lanes_i64)b);
}

WK_LANES_STEP wk_lanes wk_lanes_are(wk_lanes lanes, uint64_t value)
{
    return (wk_lanes)(lanes == value);
}

WK_LANES_STEP wk_lanes wk_lanes_bytes_are(wk_lanes lanes, uint8_t byte)
{
    return (wk_lanes)((wk_lanes_u8)lanes == byte);
}

WK_LANES_STEP wk_lanes wk_lanes_choose(wk_lanes mask, wk_lanes if_set, wk_lanes if_clear)
{
    return (mask & if_set) | (~mask & if_clear);
}

#endif

#if defined(__x86_64__)
#include "frontend/number_lanes_avx2.h"
#elif defined(__aarch64__)
#include "frontend/number_lanes_neon.h"
#endif
