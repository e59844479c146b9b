/* warmup_sample.h: one entry of model_warmup, as data and as a request. */
#pragma once

#include "model/request.h"

typedef struct {
    wk_port port; /* stands in for the model's, if the model has no input of this name */
    bool is_declared;
    const int64_t *dims; /* with a batch of 1 in front, if the model batches */
    uint32_t rank;
    const void *data;
    size_t size;
} wk_sample_input;

typedef struct {
    const Inference__ModelWarmup *config;
    wk_sample_input *inputs; /* as many as the config has */
} wk_sample;

/* All of it lives in the arena. An error names the sample. */
WK_NODISCARD wk_error *wk_sample_init(wk_sample *sample, wk_model *model,
                                      const Inference__ModelWarmup *config, wk_arena *arena);

/* A valid request that borrows the sample's data, and has no receiver yet. */
WK_NODISCARD wk_error *wk_sample_request(const wk_sample *sample, wk_model *model,
                                         wk_request **out);
