/* model.h: what the server says of the model under test: its tensors, the models that it is
 * composed of, and their statistics. Thread: not a loop's; the calls block. */
#pragma once

#include "client/client.h"

/* The model itself, or one that it is composed of. */
typedef struct {
    wk_model_name name; /* the version is NULL for the latest, until statistics have named it */
    unsigned depth;     /* 0 for the model itself */
    unsigned uses;      /* by the steps of the ensemble above it */
    bool is_ensemble;
    bool cached;
} wk_perf_part;

typedef struct {
    const Inference__ModelConfig *config;
    wk_perf_part *parts; /* each ensemble is followed by its own */
    uint32_t part_count;
    bool has_sequences;
    bool has_text_ids;   /* for them */
    bool has_statistics; /* set by the owner once the server has given some */
} wk_perf_model;

/* All of *out lives in arena. */
WK_NODISCARD wk_error *wk_perf_model_read(wk_client *client, wk_model_name name, wk_arena *arena,
                                          wk_perf_model *out);

/* Whether no part before this one is the same model. */
bool wk_perf_part_is_first(const wk_perf_model *model, size_t part);

typedef enum {
    WK_STAT_INFERENCES,
    WK_STAT_EXECUTIONS,
    WK_STAT_REQUESTS,
    WK_STAT_HITS,
    WK_STAT_MISSES,
    WK_STAT_REQUEST_NS,
    WK_STAT_QUEUE_NS,
    WK_STAT_INPUT_NS,
    WK_STAT_INFER_NS,
    WK_STAT_OUTPUT_NS,
    WK_STAT_HIT_NS,
    WK_STAT_MISS_NS,
    WK_STAT_COUNT,
} wk_perf_stat;

typedef struct {
    uint64_t of[WK_STAT_COUNT];
} wk_perf_stats;

/* The totals so far, one for each part. Versions that it learns live in arena. */
WK_NODISCARD wk_error *wk_perf_stats_read(wk_client *client, wk_perf_model *model, wk_arena *arena,
                                          wk_perf_stats *out);
