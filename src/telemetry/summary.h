/* summary.h: quantiles of the last 30 to 60 seconds, in constant memory. Not thread-safe.
 * A quantile's rank is exact and its value is within 2%. A zeroed summary is ready. */
#pragma once

#include "base/defs.h"

#define WK_SUMMARY_BINS 1024

typedef struct {
    uint64_t count; /* since the start */
    uint64_t sum;
    uint64_t window; /* which half minute bins[window % 2] is for */
    uint32_t bins[2][WK_SUMMARY_BINS];
} wk_summary;

void wk_summary_observe(wk_summary *summary, uint64_t value, uint64_t now_ns);

/* NaN if nothing was observed lately. */
double wk_summary_quantile(wk_summary *summary, double quantile, uint64_t now_ns);
