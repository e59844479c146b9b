/* stats.h: what a model has done since its load. The statistics API and the metrics both read this
 * one record. Thread: any. Its locks are taken last. */
#pragma once

#include "config/config.h"
#include "model/ledger.h"
#include "model/stats_settings.h"
#include "model/stripe.h"
#include "model/types.h"
#include "telemetry/summary.h"

#include <pthread.h>
#include <stdatomic.h>

#define WK_FIRST_RESPONSE_FAMILY "nv_inference_first_response_histogram_ms"

/* What a backend reports of an execution, on the monotonic clock. */
typedef struct {
    uint64_t start_ns;
    uint64_t compute_start_ns;
    uint64_t compute_end_ns;
    uint64_t end_ns;
} wk_execution_times;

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

/* What one stripe has counted. Only a reader of the statistics contends for its lock. */
typedef struct {
    _Alignas(2 * WK_CACHE_LINE) pthread_mutex_t lock;
    _Atomic int64_t pending; /* accepted, less those that began; relaxed, as it is only shown */
    wk_ledger ledger;
} wk_stats_stripe;

typedef struct {
    /* Each is made when its stripe first counts, and published with release. */
    _Atomic(wk_stats_stripe *) stripes[WK_STRIPE_COUNT];
    atomic_bool has_outgrown_cache;
    atomic_bool has_outgrown_copies;
    pthread_mutex_t lock; /* for the rest, which a request touches only if it is turned on */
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

/* Sums over the stripes. The second adds to a ledger of the caller's. */
void wk_stats_read_totals(wk_stats *stats, wk_totals *out, uint64_t *pending);
WK_NODISCARD wk_error *wk_stats_read(wk_stats *stats, wk_ledger *sum);

void wk_stats_count_pending(wk_stats *stats, int64_t change);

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

/* All that was reported, but for GPUs' memory. */
uint64_t wk_stats_host_memory(wk_stats *stats);

/* Only when histograms are on. */
void wk_stats_count_first_response(wk_stats *stats, uint64_t submitted_ns);
