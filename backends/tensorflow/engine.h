/* engine.h: TensorFlow, opened. Its registries and thread pools belong to the process, so there is
 * one engine, and it is never closed. */
#pragma once

#include "base/tensor.h"
#include "kit/model.h"
#include "tensorflow/tf_api.h"

/* Any thread may call these once wk_tf_open has succeeded. */
extern wk_tf_api wk_tf;

/* Opens the engine unless it is open, and tells the server that it runs this model. `library` is
 * the backend setting of that name, or NULL. Thread: any. */
WK_NODISCARD wk_error *wk_tf_open(const char *library, const wk_hosted_model *model);

/* Loads the libraries of the config's model_operations. */
WK_NODISCARD wk_error *wk_tf_load_operations(const wk_hosted_model *model);

/* The slow half of wk_tf_check. */
WK_NODISCARD WK_COLD wk_error *wk_tf_error(const TF_Status *status);

/* What the last call that was given this status has to say. */
WK_NODISCARD static inline wk_error *wk_tf_check(const TF_Status *status)
{
    return wk_tf.GetCode(status) == WK_TF_OK ? NULL : wk_tf_error(status);
}

wk_tf_enum wk_tf_type(wk_type type);

/* WK_TYPE_INVALID if the protocol has no such type. */
wk_type wk_tf_wire_type(uint64_t type);
