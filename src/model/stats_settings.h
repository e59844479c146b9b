/* stats_settings.h: which latency metrics a server keeps. */
#pragma once

#include "model/options.h"

#define WK_MAX_QUANTILES 32

/* --metrics-config. */
typedef struct {
    bool counters;
    bool summaries;
    bool histograms;
    double quantiles[WK_MAX_QUANTILES];
    size_t quantile_count;
} wk_stats_settings;

WK_NODISCARD wk_error *wk_stats_settings_read(const wk_options *options, wk_stats_settings *out);
