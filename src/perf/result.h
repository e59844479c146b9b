/* result.h: the figures of one level, worked out from what the client and the server counted. */
#pragma once

#include "perf/model.h"
#include "perf/settings.h"
#include "perf/tally.h"

typedef struct {
    wk_tally tally;
    wk_perf_stats *stats; /* what each of the model's parts did in that time */
} wk_perf_window;

typedef enum {
    WK_PERF_STABLE,
    WK_PERF_UNSTABLE,
    WK_PERF_OVER_LIMIT, /* of latency */
    WK_PERF_OVERLOADED, /* ever more requests of the rate are waiting */
    WK_PERF_INTERRUPTED,
} wk_perf_verdict;

/* Times are means for a request. */
typedef struct {
    double level;
    wk_perf_verdict verdict;
    uint64_t count;
    uint64_t delayed;
    uint64_t sequences;
    double seconds;
    double throughput; /* items of batches each second */
    double send_rate;  /* requests each second */
    double busy;

    uint64_t judged_ns; /* the mean or the percentile, as the settings say */
    uint64_t latency_ns;
    uint64_t deviation_ns;
    uint64_t delay_ns; /* from being due to being started */
    uint64_t send_ns;
    uint64_t receive_ns;
    struct {
        unsigned percent;
        uint64_t ns;
    } percentiles[5]; /* rising */
    size_t percentile_count;

    const wk_perf_stats *stats;
} wk_perf_result;

/* Borrows the window's stats. Leaves the level and the verdict at 0. */
wk_perf_result wk_perf_result_of(const wk_perf_settings *settings, const wk_perf_window *window);

/* Whether over 1% of its requests were sent late, by a twentieth of the latency or more. */
bool wk_perf_result_is_late(const wk_perf_result *result);

/* Where a request's time went in one part. An ensemble's is the sum over its steps. */
typedef struct {
    uint64_t total_ns;
    uint64_t queue_ns;
    uint64_t input_ns;
    uint64_t infer_ns;
    uint64_t output_ns;
    uint64_t hit_ns;
    uint64_t miss_ns;
    uint64_t compute_ns; /* input, infer and output */
} wk_perf_times;

wk_perf_times wk_perf_times_of(const wk_perf_model *model, const wk_perf_result *result,
                               size_t part);

/* What is left of the mean latency after the client's own times and server_ns; at least 0. */
uint64_t wk_perf_network_ns(const wk_perf_result *result, uint64_t server_ns);
