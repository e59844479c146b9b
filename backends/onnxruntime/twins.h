/* twins.h: more sessions of one small model, for event loops that run it at the same time. Every
 * run writes its session's counters, its arena and the reference counts of its weights, so two
 * threads on one session get little more done than one. */
#pragma once

#include "onnxruntime/engine.h"

#include <stdatomic.h>

#define WK_ORT_TWIN_MAX_BYTES ((size_t)2 << 20)

/* What a twin is made from, since the model's file may have changed by then. Starts zeroed. */
typedef struct {
    wk_buf graph; /* empty if the model is to have no twins */
    OrtSessionOptions *options;
    atomic_bool has_lent_original;
} wk_ort_twins;

/* Copies the graph if twins would help, it is small, and it needs no other file. */
void wk_ort_twins_keep_graph(wk_ort_twins *twins, const wk_ort_engine *engine, wk_str onnx);

/* Takes the options that the original was made with. */
void wk_ort_twins_take_options(wk_ort_twins *twins, const wk_ort_engine *engine,
                               OrtSessionOptions *options);

/* Thread: any. *out stays NULL where the original is to serve: without twins, and the first time.
 */
WK_NODISCARD wk_error *wk_ort_twins_make(wk_ort_twins *twins, const wk_ort_engine *engine,
                                         OrtSession **out);

/* There are none afterwards. Harmless the second time. */
void wk_ort_twins_fini(wk_ort_twins *twins, const wk_ort_engine *engine);
