/* translate.h: turns a model's two nets into one ONNX graph. It touches no file and no engine. */
#pragma once

#include "caffe2/step.h"

/* A blob that the config names. */
typedef struct {
    const char *name;
    wk_c2_tensor tensor;
} wk_c2_port;

typedef struct {
    wk_c2_net init; /* runs first; an input then replaces a blob of the same name */
    wk_c2_net net;
    bool batches;
    wk_c2_port *inputs; /* the caller gives type and shape, and is given the value */
    size_t input_count;
    wk_c2_port *outputs; /* the caller is given the whole tensor */
    size_t output_count;
} wk_c2_job;

/* Writes what the outputs depend on. The writer borrows nothing afterwards. */
WK_NODISCARD wk_error *wk_c2_translate(const wk_c2_job *job, wk_onnx_writer *writer);
