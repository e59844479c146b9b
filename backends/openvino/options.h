/* options.h: what a model's parameters ask of the engine. */
#pragma once

#include "kit/model.h"

#define WK_OV_MAX_THREADS 1024

/* Holds no pointer into the config, which completing it replaces. */
typedef struct {
    char device[128];
    char *extension;  /* the path of a library of operations, or NULL */
    const char *hint; /* PERFORMANCE_HINT, or NULL */
    char streams[16]; /* NUM_STREAMS, or empty */
    int threads;      /* of all streams together; 0 for the CPU budget */
    int compilation_threads;
    bool wants_bf16;
    bool fixes_batch; /* compile for max_batch_size rows, and pad the batches that have fewer */
    bool reshapes;    /* the config's dims replace those of the file's inputs */
} wk_ov_options;

/* Call wk_ov_options_fini also after a failure. */
WK_NODISCARD wk_error *wk_ov_options_init(wk_ov_options *options, const wk_hosted_model *model);

/* The same from an accelerator's parameters, which may be NULL and can only tune the CPU's run. */
WK_NODISCARD wk_error *wk_ov_options_init_tuning(wk_ov_options *options, const char *model,
                                                 json_t *values);
void wk_ov_options_fini(wk_ov_options *options);

static inline bool wk_ov_is_on_cpu(const wk_ov_options *options)
{
    return strcmp(options->device, "CPU") == 0;
}

/* How many instances the model will have. */
int wk_ov_instance_count(const wk_hosted_model *model);
