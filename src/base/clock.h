/* clock.h: the two clocks. Durations and deadlines use the monotonic one, as Triton's API does. */
#pragma once

#include "base/defs.h"

#include <time.h>

#define WK_US UINT64_C(1000)
#define WK_MS UINT64_C(1000000)
#define WK_SECOND UINT64_C(1000000000)
#define WK_NEVER UINT64_MAX

static inline uint64_t wk_clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * WK_SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t wk_now_ns(void)
{
    return wk_clock_ns(CLOCK_MONOTONIC);
}

static inline uint64_t wk_unix_ns(void)
{
    return wk_clock_ns(CLOCK_REALTIME);
}

/* start_ns plus count units, or WK_NEVER if that does not fit. */
static inline uint64_t wk_time_after(uint64_t start_ns, uint64_t count, uint64_t unit_ns)
{
    uint64_t end_ns;
    if (__builtin_mul_overflow(count, unit_ns, &end_ns) ||
        __builtin_add_overflow(end_ns, start_ns, &end_ns))
        return WK_NEVER;
    return end_ns;
}
