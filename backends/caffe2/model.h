/* model.h: a NetDef model, loaded as sessions of ONNX Runtime. */
#pragma once

#include "onnxruntime/executor.h"

typedef struct {
    wk_ort_sessions sessions;
    wk_signature signature;
    /* For runners: the same ports by the names that the graph has for them, which differ because
     * one blob may be both an input and an output. Its memory is the signature's. */
    wk_signature graph_signature;
} wk_c2_model;

/* *model starts zeroed, and borrows the engine. Call wk_c2_model_fini also after a failure. */
WK_NODISCARD wk_error *wk_c2_model_init(wk_c2_model *model, wk_hosted_model *hosted,
                                        const wk_ort_engine *engine);
void wk_c2_model_fini(wk_c2_model *model);
