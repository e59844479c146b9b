/* external_data.h: private copies of the files that hold a model's weights.
 * Left to itself the engine maps those files for as long as the model is served. Writing a new
 * model over them would then change the old one's answers, or end the process with SIGBUS. */
#pragma once

#include "base/arena.h"
#include "onnxruntime/engine.h"

typedef struct wk_onnx_file wk_onnx_file;

/* Starts zeroed. */
typedef struct {
    wk_onnx_file *files;
    wk_arena arena;
} wk_onnx_external_data;

/* Reads the files that the main graph of `model`, the content of the file at `path`, names, and
 * gives them to the options. The engine copies them while it creates the session. */
WK_NODISCARD wk_error *wk_onnx_external_data_supply(wk_onnx_external_data *data,
                                                    const wk_ort_engine *engine, wk_str model,
                                                    const char *path, OrtSessionOptions *options);
void wk_onnx_external_data_fini(wk_onnx_external_data *data);
