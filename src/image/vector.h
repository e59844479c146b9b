/* vector.h: loops that are written once and compiled twice: for the processor that the build
 * assumes (SSE2 or NEON), and on x86-64 also for AVX2. Both give the same numbers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Takes on the instruction set of the function that calls it. */
#define WK_KERNEL static inline __attribute__((always_inline))

/* A WK_WIDE function may be called if wk_cpu_is_wide(). */
#ifdef __x86_64__
#define WK_WIDE __attribute__((target("avx2")))
static inline bool wk_cpu_is_wide(void)
{
    return __builtin_cpu_supports("avx2");
}
#else
#define WK_WIDE
static inline bool wk_cpu_is_wide(void)
{
    return false;
}
#endif

/* At any address, and in memory of any type. */
typedef uint32_t wk_any_u32 __attribute__((aligned(1), may_alias));
typedef float wk_any_float __attribute__((aligned(1), may_alias));
