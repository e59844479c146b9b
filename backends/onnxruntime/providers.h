/* providers.h: the CUDA and TensorRT execution providers, set up as a model's config asks. */
#pragma once

#include "kit/model.h"
#include "onnxruntime/engine.h"

/* Whether a model's parameter is one that wk_ort_add_providers reads. */
bool wk_ort_is_cuda_parameter(const char *key, const char *value);

/* Fails, with the cure, unless the engine can run on this GPU. */
WK_NODISCARD wk_error *wk_ort_check_cuda(const wk_ort_engine *engine, int gpu);

/* TensorRT if the config names that accelerator, and then CUDA for the nodes that it leaves. */
WK_NODISCARD wk_error *wk_ort_add_providers(const wk_ort_engine *engine,
                                            const wk_hosted_model *model, int gpu,
                                            OrtSessionOptions *options);

/* The config's entry for the accelerator of accelerator.h, or NULL. Only ONNX files can have it. */
const json_t *wk_ort_find_openvino(const wk_hosted_model *model);

/* Warns of the accelerators and parameters that this model's devices do not use. */
void wk_ort_warn_of_accelerators(const wk_hosted_model *model, bool uses_gpus);
