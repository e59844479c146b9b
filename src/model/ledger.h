/* ledger.h: the counts that every request adds to. A model has one ledger for each stripe that has
 * served it, and whoever reads them adds them up. Not thread-safe. A zeroed ledger is empty. */
#pragma once

#include "base/arena.h"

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

/* Bucket i of a latency histogram ends at 10 µs times 2 to the i; the last has no end. */
#define WK_LATENCY_BUCKETS 23U
#define WK_FIRST_LATENCY_BOUND_NS 10000U

static inline unsigned wk_latency_bucket(uint64_t duration_ns)
{
    if (duration_ns <= WK_FIRST_LATENCY_BOUND_NS)
        return 0;
    unsigned bucket = 64 - (unsigned)__builtin_clzll((duration_ns - 1) / WK_FIRST_LATENCY_BOUND_NS);
    return WK_MIN(bucket, WK_LATENCY_BUCKETS - 1);
}

typedef struct {
    uint64_t successes;
    uint64_t hits; /* successes that the model did not run for */
    uint64_t misses;
    uint64_t phase_ns[WK_PHASE_COUNT]; /* of the successes */
    uint64_t failures[WK_FAILURE_COUNT];
    uint64_t failure_ns;
    uint64_t inferences; /* items of batches */
    uint64_t executions;
    uint64_t latencies[WK_PHASE_QUEUE + 1][WK_LATENCY_BUCKETS]; /* of the successes */
    uint64_t last_inference_ns;
} wk_totals;

typedef struct {
    uint64_t batch_size;
    uint64_t count;
    uint64_t phase_ns[WK_PHASE_COUNT]; /* the three of an execution */
} wk_batch_totals;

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

/* Rows of 64-bit counts, by rising first member. */
typedef struct {
    void *rows;
    uint32_t count;
    uint32_t capacity;
} wk_by_size;

typedef struct {
    wk_totals totals;
    wk_by_size batches;  /* wk_batch_totals */
    wk_by_size requests; /* wk_request_totals */
    wk_arena arena;
} wk_ledger;

void wk_ledger_fini(wk_ledger *ledger);

/* The row of this size. NULL without memory for a new one. */
wk_batch_totals *wk_ledger_batch(wk_ledger *ledger, uint64_t batch_size);
wk_request_totals *wk_ledger_request(wk_ledger *ledger, uint64_t batch_size);

void wk_totals_add(wk_totals *sum, const wk_totals *term);

/* False without memory. */
WK_NODISCARD bool wk_ledger_add(wk_ledger *sum, const wk_ledger *term);
