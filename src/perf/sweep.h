/* sweep.h: which levels to measure, and when a level has been measured well enough.
 * It has no clock and no socket: windows come from a meter. */
#pragma once

#include "perf/result.h"

typedef struct {
    void *context;

    /* Both return WK_CANCELLED if, and only if, the user has interrupted the run. */
    wk_error *(*begin)(void *context, double level);
    wk_error *(*measure)(void *context, unsigned trial, wk_perf_window *out);

    void (*finish)(void *context, const wk_perf_result *result);
} wk_perf_meter;

/* Start with a zeroed one. */
typedef struct {
    wk_perf_result *items; /* in the order measured */
    uint32_t count;
    uint32_t capacity;
} wk_perf_results;

/* After a failure *out has the levels before it. After an interruption it also has the last level,
 * if that had a whole window. It lives in arena. */
WK_NODISCARD wk_error *wk_perf_sweep(const wk_perf_settings *settings, size_t part_count,
                                     const wk_perf_meter *meter, wk_arena *arena,
                                     wk_perf_results *out);
