/* stats.h: what a model has done since its load. The statistics API and the metrics both read this
 * one record. Thread: any. Its lock is taken last. */
#pragma once

#include "config/config.h"
#include "model/options.h"
#include "model/types.h"
#include "telemetry/summary.h"

#include <pthread.h>
#include <stdatomic.h>

#define WK_MAX_QUANTILES 32
#define WK_FIRST_RESPONSE_FAMILY "nv_inference_first_response_histogram_ms"

/* --metrics-config. */
typedef struct {
    bool counters;
    bool summaries;
    bool histograms;
    double quantiles[WK_MAX_QUANTILES];
    size_t quantile_count;
} wk_stats_settings;

WK_NODISCARD wk_error *wk_stats_settings_read(const wk_options *options, wk_stats_settings *out);

typedef enum {
    WK_FAILURE_REJECTED,
    WK_FAILURE_CANCELED,
    WK_FAILURE_BACKEND,
    WK_FAILURE_OTHER,
    WK_FAILURE_COUNT,
} wk_failure;

typedef enum {
    WK_PHASE_REQUEST, /* the whole of it */
    WK_PHASE_QUEUE,
    WK_PHASE_INPUT,
    WK_PHASE_INFER,
    WK_PHASE_OUTPUT,
    WK_PHASE_HIT, /* in the response cache */
    WK_PHASE_MISS,
    WK_PHASE_COUNT,
} wk_phase;

/* What a backend reports of an execution, on the monotonic clock. */
typedef struct {
    uint64_t start_ns;
    uint64_t compute_start_ns;
    uint64_t compute_end_ns;
    uint64_t end_ns;
} wk_execution_times;

typedef struct {
    uint64_t successes;
    uint64_t hits; /* successes that the model did not run for */
    uint64_t misses;
    uint64_t phase_ns[WK_PHASE_COUNT]; /* of the successes */
    uint64_t failures[WK_FAILURE_COUNT];
    uint64_t failure_ns;
    uint64_t inferences; /* items of batches */
    uint64_t executions;
    uint64_t last_inference_ns;
} wk_totals;

typedef struct {
    uint64_t batch_size;
    uint64_t count;
    uint64_t phase_ns[WK_PHASE_COUNT]; /* the three of an execution */
} wk_batch_totals;

/* Of one response of a decoupled model. */
typedef struct {
    uint64_t start_ns;
    uint64_t output_start_ns; /* 0 if it has no output */
    uint64_t end_ns;
} wk_response_times;

typedef enum {
    WK_OUTCOME_SUCCESS,
    WK_OUTCOME_FAIL,
    WK_OUTCOME_EMPTY,
    WK_OUTCOME_CANCEL,
    WK_OUTCOME_COUNT,
} wk_outcome;

typedef struct {
    uint64_t count;
    uint64_t ns;
} wk_duration;

/* Of the requests that came with one batch size, however they were then batched. */
typedef struct {
    uint64_t batch_size; /* 1 if the model does not batch */
    wk_duration success;
    wk_duration failure;
    wk_duration compute; /* of the successes that the model ran for */
    uint64_t queue_ns;   /* of the successes */
} wk_request_totals;

typedef struct {
    wk_duration infer;
    wk_duration output;
    wk_duration outcomes[WK_OUTCOME_COUNT];
} wk_response_totals;

/* A request's later responses all count as this one, so that a long stream takes no more memory. */
#define WK_LAST_COUNTED_RESPONSE 16383

typedef struct {
    const void *owner; /* the model or an instance */
    wk_memory memory;
} wk_memory_use;

typedef struct {
    const double *bounds_ms;
    size_t bound_count;
    uint64_t *counts; /* one more than bounds; NULL when histograms are off */
    double sum_ms;
} wk_histogram;

typedef struct {
    atomic_int_fast64_t pending; /* accepted and not yet executing; relaxed, as it is only shown */
    atomic_bool has_outgrown_cache;
    atomic_bool has_outgrown_copies;
    pthread_mutex_t lock; /* for the rest */
    wk_totals totals;
    wk_batch_totals *batches; /* by rising size */
    uint32_t batch_count;
    uint32_t batch_capacity;
    wk_request_totals *requests; /* by rising size */
    uint32_t request_count;
    uint32_t request_capacity;
    wk_response_totals *responses; /* by place among those of a request */
    uint32_t response_count;
    uint32_t response_capacity;
    wk_memory_use *memory;
    uint32_t memory_count;
    uint32_t memory_capacity;
    wk_summary *summaries; /* microseconds of each phase; NULL when they are off */
    wk_histogram first_response;
    wk_arena arena;
} wk_stats;

/* After a failure too, wk_stats_fini cleans up. */
WK_NODISCARD wk_error *wk_stats_init(wk_stats *stats, const wk_stats_settings *settings,
                                     const Inference__ModelConfig *config);
void wk_stats_fini(wk_stats *stats);

static inline void wk_stats_count_pending(wk_stats *stats, int64_t change)
{
    atomic_fetch_add_explicit(&stats->pending, change, memory_order_relaxed);
}

void wk_stats_count_success(wk_stats *stats, uint64_t batch_size, uint64_t submitted_ns,
                            const wk_execution_times *times);
/* For a request that did not end with its execution. */
void wk_stats_count_success_at(wk_stats *stats, uint64_t batch_size, uint64_t submitted_ns,
                               const wk_execution_times *times, uint64_t end_ns);
void wk_stats_count_failure(wk_stats *stats, wk_failure reason, uint64_t batch_size,
                            uint64_t submitted_ns);
void wk_stats_count_execution(wk_stats *stats, uint64_t batch_size,
                              const wk_execution_times *times);

/* A hit is a success of its own. The success of a miss is for the backend to report. */
void wk_stats_count_hit(wk_stats *stats, uint64_t batch_size, uint64_t submitted_ns,
                        uint64_t lookup_start_ns);
void wk_stats_count_miss(wk_stats *stats, uint64_t duration_ns);

/* The times are in order. */
WK_NODISCARD wk_error *wk_stats_count_response(wk_stats *stats, uint32_t index, wk_outcome outcome,
                                               const wk_response_times *times);

/* Replaces what the owner reported before. It cannot fail for a count of 0. */
wk_error *wk_stats_set_memory(wk_stats *stats, const void *owner, wk_memory *const *usage,
                              uint32_t count);

/* Only when histograms are on. */
void wk_stats_count_first_response(wk_stats *stats, uint64_t submitted_ns);
