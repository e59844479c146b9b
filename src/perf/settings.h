/* settings.h: what a run of the performance client is asked to do. It borrows all its text. */
#pragma once

#include "client/client.h"

#define WK_PERF_MAX_CONCURRENCY 65536
#define WK_PERF_MAX_RATE 1e8

typedef enum {
    WK_PERF_CONCURRENCY, /* a level is a number of requests in flight */
    WK_PERF_RATE,        /* a level is a number of requests each second */
    WK_PERF_INTERVALS,   /* one level, which is the mean rate of the intervals */
} wk_perf_mode;

/* Where tensors travel, in the order of --shared-memory's choices. */
typedef enum {
    WK_PERF_MESSAGES,
    WK_PERF_SYSTEM_MEMORY,
    WK_PERF_CUDA_MEMORY,
} wk_perf_memory;

typedef struct {
    const char *name;
    const int64_t *dims;
    size_t rank;
} wk_perf_shape;

typedef struct {
    wk_client_config client;
    wk_model_name model;
    uint32_t batch_size;

    /* The load */
    wk_perf_mode mode;
    double start;
    double end; /* 0 for none. The start is measured even if it is beyond the end. */
    double step;
    bool binary_search;
    bool poisson;
    const uint64_t *intervals_ns;
    size_t interval_count;
    bool async; /* only printed */
    unsigned threads;
    uint32_t lanes;           /* the most requests in flight at any level */
    uint32_t max_in_flight;   /* at a rate */
    uint32_t sequence_count;  /* at a rate */
    uint32_t sequence_length; /* 0 for that of the data's streams, or else 20 */

    /* The measurement */
    uint32_t window_ms;
    uint32_t max_trials;
    double tolerance;          /* 0.1 for 10% */
    uint32_t latency_limit_ms; /* 0 for none */
    unsigned percentile;       /* that is judged; 0 for the mean */

    /* The data */
    bool zero_data;
    const char **data_paths; /* one folder, or JSON files */
    size_t data_path_count;
    const wk_perf_shape *shapes;
    size_t shape_count;
    uint32_t string_length;
    const char *string_data; /* may be NULL */
    wk_perf_memory shared_memory;
    uint64_t output_room; /* there, for each output whose size is not known */

    /* The report */
    bool current_style; /* today's perf_analyzer's lines, columns and rule, and not 1.12's */
    bool verbose;
} wk_perf_settings;
