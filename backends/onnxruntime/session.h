/* session.h: one loaded ONNX model. The model's instances on its device run it, also at the same
 * time. */
#pragma once

#include "kit/graph.h"
#include "onnxruntime/engine.h"
#include "onnxruntime/twins.h"

#define WK_ORT_GPU_MEMORY "Cuda"

typedef struct {
    const wk_ort_engine *engine;
    bool is_on_gpu; /* these two are set before it is loaded, or left zero */
    int gpu;
    OrtMemoryInfo *gpu_memory;
    OrtSession *handle;
    OrtRunOptions *run_options;
    bool runs_straight; /* see control_flow.h */
    bool has_own_threads;
    wk_ort_twins twins;
} wk_ort_session;

/* Loads the model's file as its config asks. *session starts zeroed, and borrows the engine. Call
 * wk_ort_session_fini also after a failure. */
WK_NODISCARD wk_error *wk_ort_session_init(wk_ort_session *session, const wk_ort_engine *engine,
                                           const wk_hosted_model *model);

/* The same for a graph in memory, which it copies. */
WK_NODISCARD wk_error *wk_ort_session_init_translated(wk_ort_session *session,
                                                      const wk_ort_engine *engine,
                                                      const wk_hosted_model *model, wk_str onnx);

/* The same for a backend that has parameters of its own: the model's are not read. A graph
 * that `is_light` runs on its caller's thread alone, unless enable-global-threadpool is on. */
WK_NODISCARD wk_error *wk_ort_session_init_from(wk_ort_session *session,
                                                const wk_ort_engine *engine,
                                                const wk_hosted_model *model, wk_str onnx,
                                                bool is_light);

void wk_ort_session_fini(wk_ort_session *session);

/* Whether a node on the GPU makes this output. False if the engine does not say. */
WK_NODISCARD wk_error *wk_ort_session_makes_on_gpu(const wk_ort_session *session,
                                                   const char *output, bool *out);

/* *graph starts zeroed. The caller ends its arena, also after a failure. */
WK_NODISCARD wk_error *wk_ort_session_describe(const wk_ort_session *session, wk_graph *graph);
