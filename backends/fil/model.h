/* model.h: a forest, and what its config makes of it. Once loaded it is only read, by any thread.
 */
#pragma once

#include "fil/forest.h"
#include "kit/signature.h"

#define WK_FIL_INPUT "input__0"
#define WK_FIL_OUTPUT "output__0"
#define WK_FIL_SHAP_OUTPUT "treeshap_output"

typedef struct {
    const char *library;
    int default_max_batch_size;
    const char *folder; /* borrowed from the server */
    json_t *json;
} wk_fil_settings;

/* What output__0 has for each target of a row. */
typedef enum {
    WK_GIVES_SCORES,
    WK_GIVES_BOTH_CHANCES, /* 1 - p and p */
    WK_GIVES_CLASS,
} wk_fil_answer;

typedef struct {
    wk_forest forest;
    wk_signature signature; /* each output's dims are those of a reply */
    wk_fil_answer answer;
    float threshold;
    bool has_row_dimension; /* otherwise the input is one row */
    bool explains;
} wk_fil_model;

/* *model starts zeroed. Call wk_fil_model_fini also after a failure. */
WK_NODISCARD wk_error *wk_fil_model_init(wk_fil_model *model, const wk_fil_settings *settings,
                                         wk_hosted_model *hosted);
void wk_fil_model_fini(wk_fil_model *model);

/* The values of output__0 for one row. */
static inline size_t wk_fil_answer_width(const wk_fil_model *model)
{
    size_t targets = model->forest.head.target_count;
    if (model->answer == WK_GIVES_SCORES)
        return wk_forest_scores(&model->forest);
    return model->answer == WK_GIVES_CLASS ? targets : 2 * targets;
}

/* Completes the config if it lacks its tensors, checks them, and fills in the signature. An answer
 * of both chances becomes one of scores if the config has room for only one. */
WK_NODISCARD wk_error *wk_fil_settle_tensors(wk_fil_model *model, wk_hosted_model *hosted,
                                             int default_max_batch_size);
